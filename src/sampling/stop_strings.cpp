#include "sampling/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace reprise::sampling {

StopStringFilter::StopStringFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
    std::erase(stops_, "");
}

std::string StopStringFilter::add(std::string_view bytes) {
    held_ += bytes;
    size_t ready = held_.size();
    for (const std::string& stop : stops_) {
        if (const size_t at = held_.find(stop); at < ready) {
            ready = at;
            stop_ = stop;
        }
    }
    if (stop_) {
        held_.resize(ready);
        return finish();
    }
    const std::string_view held = held_;
    for (size_t at = 0; at < ready; ++at) {
        if (std::ranges::any_of(stops_,
                                [&](std::string_view stop) { return stop.starts_with(held.substr(at)); }))
            ready = at;
    }
    ready -= utf8::unfinished_tail(held.substr(0, ready));
    std::string text = utf8::repair(held.substr(0, ready));
    held_.erase(0, ready);
    return text;
}

std::string StopStringFilter::finish() {
    return utf8::repair(std::exchange(held_, {}));
}

std::optional<size_t> IndentationStop::find_end(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); ++at) {
        if (indent_ < min_indent_) {
            if (bytes[at] != ' ' && bytes[at] != '\t') return at;
            ++indent_;
        } else if (bytes[at] == '\n') {
            indent_ = 0;
        }
    }
    return std::nullopt;
}

}  // namespace reprise::sampling
