#include "server/http/json_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/log.h"
#include "base/os/machine.h"
#include "base/utf8.h"

namespace reprise::server {
namespace {

constexpr size_t kChunkBytes = 64 * 1024UZ;
/// A reply of up to this size is sent whole, with its length.
constexpr size_t kMaxWholeReplyBytes = kMiB;

/// Whether it has no placeholder, and no string that is longer than a chunk.
bool is_plain(const Json& value) {
    if (value.is_string()) return value.get_ref<const std::string&>().size() <= kChunkBytes;
    if (!value.is_structured()) return !value.is_binary();
    return std::ranges::all_of(value, is_plain);
}

}  // namespace

// No request or reply has a binary value, so one serves as the placeholder. Its subtype is the array's index.
Json JsonWriter::array(size_t size, std::function<Json(size_t)> element) {
    arrays_.push_back({.size = size, .element = std::move(element)});
    return Json::binary({}, arrays_.size() - 1);
}

void JsonWriter::write(const Json& value, const ResponseSink& sink) {
    sink_ = &sink;
    is_connected_ = true;
    add_value(value);
    sink.write(std::exchange(buffer_, {}));
    sink_ = nullptr;
}

std::string JsonWriter::text(const Json& value) {
    std::string whole;
    write(value, {.write = [&](std::string_view part) { whole += part; }, .connected = [] { return true; }});
    return whole;
}

void JsonWriter::add_value(const Json& value) {
    if (is_plain(value)) {
        add(to_text(value));
    } else if (value.is_binary()) {
        add_array(arrays_.at(value.get_binary().subtype()));
    } else if (value.is_string()) {
        add_string(value.get_ref<const std::string&>());
    } else {
        std::string_view before = value.is_array() ? "[" : "{";
        for (auto member = value.begin(); member != value.end(); ++member) {
            add(std::exchange(before, ","));
            if (value.is_object()) add(to_text(member.key()) + ':');
            add_value(*member);
        }
        add(value.is_array() ? "]" : "}");
    }
}

void JsonWriter::add_array(const Array& array) {
    const size_t outer_arrays = arrays_.size();
    add("[");
    for (size_t index = 0; index < array.size && is_connected_; ++index) {
        if (index > 0) add(",");
        add_value(array.element(index));
        arrays_.resize(outer_arrays);
    }
    add("]");
}

/// Escapes can make a string six times as long.
void JsonWriter::add_string(std::string_view text) {
    add("\"");
    while (!text.empty() && is_connected_) {
        std::string_view part = text.substr(0, kChunkBytes);
        if (part.size() < text.size()) part.remove_suffix(utf8::unfinished_tail(part));
        text.remove_prefix(part.size());
        const std::string quoted = to_text(part);
        add(std::string_view(quoted).substr(1, quoted.size() - 2));
    }
    add("\"");
}

void JsonWriter::add(std::string_view text) {
    buffer_ += text;
    if (buffer_.size() < kChunkBytes) return;
    sink_->write(buffer_);
    buffer_.clear();
    is_connected_ = sink_->connected();
}

HttpResponse json_response(std::move_only_function<Json(JsonWriter&) const> make) {
    std::string text;
    const auto is_small = [&] { return text.size() <= kMaxWholeReplyBytes; };
    JsonWriter writer;
    writer.write(make(writer),
                 {.write = [&](std::string_view part) { text += part; }, .connected = is_small});
    if (is_small()) return {.json = std::move(text)};

    return {.large_json = [make = std::move(make)](const ResponseSink& sink) {
        try {
            JsonWriter again;
            again.write(make(again), sink);
        } catch (const std::exception& failure) {
            log::error("a reply broke off: {}", failure.what());
        }
    }};
}

HttpResponse string_response(const char* key, std::string text) {
    return json_response(
        [key, text = std::move(text)](JsonWriter& /*writer*/) -> Json { return {{key, text}}; });
}

}  // namespace reprise::server
