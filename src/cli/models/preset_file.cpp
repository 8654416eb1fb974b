#include "cli/models/preset_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/strings.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/flags.h"
#include "cli/flags/unsupported_flags.h"
#include "documents/extract/text.h"
#include "hub/text.h"

// No INI library reads this dialect: each cuts a long section's name short, takes the colon of
// `OWNER/REPO:Q8_0` or an indented line for syntax, or cannot tell the line of a key.
namespace reprise::cli {
namespace {

constexpr std::string_view kCommentMarks = ";#";

bool is_blank_or_comment(std::string_view text) {
    const std::string trimmed = hub::trim(text);
    return trimmed.empty() || kCommentMarks.contains(trimmed.front());
}

/// A comment starts after a space, a number or a switch. Elsewhere, as in `top_k;top_p`, its mark is text.
std::string without_comment(std::string_view text) {
    for (size_t mark = text.find_first_of(kCommentMarks); mark != std::string_view::npos;
         mark = text.find_first_of(kCommentMarks, mark + 1)) {
        std::string before = hub::trim(text.substr(0, mark));
        if (before.find_first_not_of("-.0123456789") == std::string::npos || text[mark - 1] == ' ' ||
            text[mark - 1] == '\t' || before == "true" || before == "false" || before == "on" ||
            before == "off")
            return before;
    }
    return std::string(text);
}

/// What follows the `=` of a line, less quotation marks around the whole, and less a comment.
std::string preset_value(std::string_view rest) {
    const std::string text = hub::trim(rest);
    if (text.starts_with('"') || text.starts_with('\'')) {
        for (size_t end = text.find(text[0], 1); end != std::string::npos;
             end = text.find(text[0], end + 1)) {
            if (is_blank_or_comment(text.substr(end + 1))) return text.substr(1, end - 1);
        }
    }
    return without_comment(text);
}

/// As a switch's parser knows it. A key that stands alone is on.
std::string switch_value(const std::optional<std::string>& value) {
    std::string word = in_lower_case(value.value_or("true"));
    if (word == "yes" || word == "no") return word == "yes" ? "true" : "false";
    return word;
}

/// No shell has seen the value, so its `~` is still there.
std::string with_home(const Flag& flag, const std::string& value) {
    const bool is_path = flag.value == "PATH" || flag.value == "DIR" || flag.value.starts_with("FILE");
    return is_path && value.starts_with("~/") ? std::string(environment("HOME")) + value.substr(1) : value;
}

/// `key` is a long name, a short name or a variable. The result has neither dashes in front nor underscores.
std::string flag_word(std::string key) {
    for (const Flag& flag : flag_groups() | std::views::transform(&FlagGroup::flags) | std::views::join) {
        if (key.starts_with("LLAMA_") && std::ranges::contains(flag.variables(), key)) key = flag.long_name();
    }
    if (constexpr std::string_view kPrefix = "LLAMA_ARG_"; key.starts_with(kPrefix))
        key = in_lower_case(key.substr(kPrefix.size()));
    std::ranges::replace(key, '_', '-');
    return key.erase(0, key.find_first_not_of('-'));
}

class PresetReader {
public:
    explicit PresetReader(const std::filesystem::path& path) {
        const std::string text = read_file(path);
        for (const auto [index, line] : text | std::views::split('\n') | std::views::enumerate) {
            place_ = fmt::format("{}:{}", path.string(), index + 1);
            read_line(hub::trim(std::string_view(line)));
        }
    }

    PresetFile file;

private:
    static std::string read_file(const std::filesystem::path& path) try {
        return documents::read_text(path);
    } catch (const Error& failure) {
        throw Error(ErrorKind::invalid,
                    fmt::format("--models-preset must be an INI file: {}", failure.what()));
    }

    [[noreturn]] void fail(std::string_view message) const {
        throw Error(ErrorKind::invalid, fmt::format("{}: {}", place_, message));
    }

    void warn(std::string_view message) { file.warnings.push_back(fmt::format("{}: {}", place_, message)); }

    Preset& section() { return is_in_defaults_ ? file.defaults : file.models.back(); }

    void read_line(const std::string& line) {
        if (is_blank_or_comment(line)) return;
        if (line.starts_with('[')) {
            open_section(line);
            return;
        }
        const size_t equals = line.find_first_of("=;#");
        const std::string key = hub::trim(line.substr(0, equals));
        if (key.empty() || !std::ranges::all_of(key, hub::is_plain))
            fail("this line is not `[NAME]`, `KEY = VALUE` or a comment");
        const bool has_value = equals != std::string::npos && line[equals] == '=';
        read_setting(key, has_value ? std::optional(preset_value(line.substr(equals + 1))) : std::nullopt);
    }

    void open_section(const std::string& line) {
        const size_t end = line.find(']');
        const std::string name = hub::trim(line.substr(1, end - 1));
        if (end == std::string::npos || name.empty() || !is_blank_or_comment(line.substr(end + 1)))
            fail("a section starts with `[NAME]`, on a line of its own");
        is_in_defaults_ = name == "*";
        if (is_in_defaults_) return;
        if (const auto first = std::ranges::find(file.models, name, &Preset::name);
            first != file.models.end()) {
            warn(fmt::format("[{}] replaces the section of that name at {}", name, first->place));
            file.models.erase(first);
        }
        file.models.push_back({.name = name, .place = place_});
    }

    void read_setting(const std::string& key, const std::optional<std::string>& value) {
        const std::string word = flag_word(key);
        if (word == "version") return;
        if (word == "stop-timeout") {
            warn("stop-timeout has no effect, as a model is unloaded when its requests have ended");
        } else if (word == "load-on-startup") {
            read_startup(value);
        } else if (!add_flag("--" + word, key, value) && !add_flag("-" + word, key, value)) {
            fail(fmt::format("{} is no flag of `reprise serve`, whose --help lists them", key));
        }
    }

    void read_startup(const std::optional<std::string>& value) try {
        section().loads_on_startup = parse_switch(switch_value(value));
    } catch (const Error& mistake) {
        fail(fmt::format("load-on-startup {}", mistake.what()));
    }

    /// False if `llama-server` has no such flag either.
    bool add_flag(const std::string& name, const std::string& key, const std::optional<std::string>& value) {
        const Flag* flag = flag_named(name, Command::serve);
        if (flag == nullptr) return pass_over(name);
        if (flag->long_name().starts_with("--api-key")) file.key_place = place_;
        if (!is_model_flag(*flag)) {
            warn(fmt::format("{} has no effect, as it is the whole server's: give it on the command line",
                             key));
            return true;
        }
        const bool is_switch = flag->value.empty() || flag->value.starts_with('[');
        if (!value && !is_switch) fail(fmt::format("{0} needs a value: write `{0} = {1}`", key, flag->value));
        section().settings.push_back(
            {.flag = flag,
             .value = is_switch ? switch_value(value) : with_home(*flag, value.value_or("")),
             .given_as = fmt::format("{}: {}", place_, key)});
        return true;
    }

    bool pass_over(const std::string& name) try {
        const Translation made = translate_unsupported_flags(std::array{name + '='});
        for (const std::string& warning : made.warnings) warn(warning);
        return made.arguments.empty();
    } catch (const Error& refusal) {
        section().problem = fmt::format("{}: {}", place_, refusal.what());
        return true;
    }

    std::string place_;
    bool is_in_defaults_ = true;
};

}  // namespace

PresetFile read_presets(const std::filesystem::path& path) {
    return PresetReader(path).file;
}

std::string preset_text(const std::string& name, const Settings& settings) {
    std::string text = fmt::format("[{}]\n", name);
    for (const Setting& setting : settings)
        text += fmt::format("{} = {}\n", setting.flag->long_name().substr(2), setting.value);
    return text;
}

}  // namespace reprise::cli
