#include "server/ollama/exchange.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "server/fields/limits.h"

namespace reprise::server::ollama {
namespace {

/// In seconds. A name comes before those that it starts with.
constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>(
    {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});

/// Parses a duration of Go's, such as "1h30m", or else a plain number of seconds.
std::optional<double> parse_seconds(std::string_view text) {
    const double sign = text.starts_with('-') ? -1 : 1;
    if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
    double seconds = 0;
    for (bool is_first = true; is_first || !text.empty(); is_first = false) {
        double amount = 0;
        const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
        if (error != std::errc() || !std::isfinite(amount) || amount < 0) return std::nullopt;
        text = {end, text.end()};
        if (is_first && text.empty()) return sign * amount;
        const auto* unit =
            std::ranges::find_if(kUnits, [&](const auto& one) { return text.starts_with(one.first); });
        if (unit == kUnits.end()) return std::nullopt;
        text.remove_prefix(unit->first.size());
        seconds += amount * unit->second;
    }
    return sign * seconds;
}

std::optional<std::chrono::milliseconds> read_keep_alive(const Field& field) {
    if (field.is_blank()) return std::nullopt;
    std::optional<double> seconds;
    if (field.is_number()) seconds = field.number();
    if (field.is_string()) seconds = parse_seconds(field.string());
    if (!seconds) field.refuse(R"(must be a number of seconds, or a duration such as "10m" or "1h30m")");
    constexpr double kForEver = 1e9;  // The clocks could not count much further.
    if (*seconds < 0 || *seconds > kForEver) return std::chrono::milliseconds(-1);
    return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(*seconds));
}

}  // namespace

std::string line_of(const Json& value) {
    return to_text(value) + '\n';
}

std::string timestamp(std::chrono::system_clock::time_point time) {
    return fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::microseconds>(time));
}

std::string model_name_in(const Field& body) {
    const Field name = body[body["model"].is_blank() ? "name" : "model"];
    return name ? read_phrase(name) : "";
}

Exchange::Exchange(const Field& body)
    : model_(model_name_in(body)), options_{.keep_alive = read_keep_alive(body["keep_alive"])} {}

const app::LoadedModel& Exchange::lease(RequestContext& context) {
    const Clock::time_point asked = Clock::now();
    const app::LoadedModel& loaded = context.model_named(model_, options_);
    load_time_ = Clock::now() - asked;
    if (model_.empty()) model_ = loaded.name;
    return loaded;
}

const char* Exchange::load_or_unload(RequestContext& context) {
    if (options_.keep_alive == std::chrono::milliseconds::zero() && context.models.serves_many()) {
        context.models.unload(model_);
        return "unload";
    }
    options_.autoloads = true;
    lease(context);
    return "load";
}

Json Exchange::durations() const {
    return {{"total_duration", std::chrono::nanoseconds(Clock::now() - start_).count()},
            {"load_duration", load_time_.count()}};
}

}  // namespace reprise::server::ollama
