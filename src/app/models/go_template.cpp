#include "app/models/go_template.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "chat/conversation.h"
#include "hub/json.h"

namespace reprise::app {
namespace {

/// Runs a template that reads `.Messages`.
constexpr std::string_view kRunOnce = R"(
{%- set system = messages | selectattr("role", "equalto", "system") | map(attribute="content") | join("\n\n") -%}
{{- run({"system": system, "messages": messages}, true) -}})";

/// Runs an older template for each exchange. The last one stays open where its response would end.
constexpr std::string_view kRunForEachExchange = R"(
{%- set turn = namespace(system="", prompt="", response="") -%}
{%- for message in messages -%}
  {%- if turn.response or (turn.prompt and message.role != "assistant") -%}
    {{- run(turn, true) -}}
    {%- set turn.system = "" -%}{%- set turn.prompt = "" -%}{%- set turn.response = "" -%}
  {%- endif -%}
  {%- if message.role == "system" -%}{%- set turn.system = message.content -%}
  {%- elif message.role == "user" -%}{%- set turn.prompt = message.content -%}
  {%- elif message.role == "assistant" -%}{%- set turn.response = message.content -%}
  {%- endif -%}
{%- endfor -%}
{{- run(turn, false) -}})";

/// A function of Go's, as Jinja: its arguments with `between` between them, inside `before` and `after`.
struct GoFunction {
    std::string_view name, before, between, after;
};

constexpr auto kGoFunctions = std::to_array<GoFunction>({
    {"and", "", " and ", ""},
    {"or", "", " or ", ""},
    {"not", "not ", "", ""},
    {"ne", "", " != ", ""},
    {"lt", "", " < ", ""},
    {"le", "", " <= ", ""},
    {"gt", "", " > ", ""},
    {"ge", "", " >= ", ""},
    {"len", "", "", " | length"},
    {"json", "", "", " | tojson"},
    {"print", "", " ~ ", ""},
    {"currentDate", R"(strftime_now("%Y-%m-%d"))", "", ""},
});

/// The same for the functions that apply their other arguments to the first.
constexpr auto kGoMethods = std::to_array<GoFunction>({
    {"eq", " in [", ", ", "]"},
    {"index", "[", "][", "]"},
    {"slice", "[", ":", ":]"},
    {"printf", " | format(", ", ", ")"},
});

/// Reads the template once, and writes the body of a macro `run(root, is_closed)`. Go's variables become
/// members of a Jinja namespace, since only those can be assigned from inside a loop.
class GoTranslator {
public:
    explicit GoTranslator(std::string_view source) : rest_(source) {}

    std::string translate() && {
        while (!rest_.empty()) {
            std::string_view text = take(rest_.find("{{"));
            const bool has_action = accept_exactly("{{");
            if (has_action && accept_exactly("-"))
                text = text.substr(0, text.find_last_not_of(chat::kWhiteSpace) + 1);
            if (!text.empty()) print(hub::quote(text));
            if (has_action) read_action();
        }
        if (blocks_.size() > 1) throw Error(ErrorKind::invalid, "an {{ end }} is missing");
        if (!reads_messages_ && !has_responded_) print("root.response");
        return fmt::format(
            "{{% macro run(root, is_closed) %}}{{% set go = namespace() %}}{}{{% endmacro %}}{}", body_,
            reads_messages_ ? kRunOnce : kRunForEachExchange);
    }

private:
    struct Block {
        std::string_view end;  ///< The Jinja statement that closes it.
        std::string dot;
        std::map<std::string_view, std::string> variables;
    };

    [[noreturn]] void fail() const {
        throw Error(ErrorKind::invalid,
                    fmt::format("the action that starts {:.40?} is not supported", action_));
    }

    std::string_view take(size_t count) {
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(taken.size());
        return taken;
    }

    void skip_space() { take(rest_.find_first_not_of(chat::kWhiteSpace)); }

    bool accept_exactly(std::string_view text) {
        return rest_.starts_with(text) && !take(text.size()).empty();
    }

    bool accept(std::string_view text) {
        skip_space();
        return accept_exactly(text);
    }

    /// Takes letters, digits and underscores.
    std::string_view take_name() {
        const auto is_letter = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
        return take(static_cast<size_t>(std::ranges::find_if_not(rest_, is_letter) - rest_.begin()));
    }

    bool accept_keyword(std::string_view keyword) {
        skip_space();
        const std::string_view start = rest_;
        if (take_name() == keyword) return true;
        rest_ = start;
        return false;
    }

    void emit(std::string_view statement) { body_ += fmt::format("{{% {} %}}", statement); }

    void print(std::string_view value) {
        body_ += fmt::format("{{{{ {}{} }}}}", value, has_responded_ ? R"( if is_closed else "")" : "");
        has_responded_ |= value == R"(root["response"])";
    }

    void open_block(std::string_view end, std::string dot) {
        blocks_.push_back({.end = end, .dot = std::move(dot)});
    }

    std::string declare(std::string_view name) {
        return blocks_.back().variables[name] = fmt::format("go.v{}", ++names_);
    }

    [[nodiscard]] std::string variable(std::string_view name) const {
        for (const Block& block : std::views::reverse(blocks_)) {
            if (const auto found = block.variables.find(name); found != block.variables.end())
                return found->second;
        }
        fail();
    }

    void read_action() {
        skip_space();
        action_ = rest_;
        if (accept("/*")) {
            take(rest_.find("*/"));
            accept("*/");
        } else if (accept_keyword("if")) {
            emit("if " + read_call());
            open_block("endif", blocks_.back().dot);
        } else if (accept_keyword("else")) {
            emit(accept_keyword("if") ? "elif " + read_call() : "else");
        } else if (accept_keyword("range")) {
            read_range();
        } else if (accept_keyword("end")) {
            if (blocks_.size() == 1) fail();
            emit(blocks_.back().end);
            blocks_.pop_back();
        } else if (accept_keyword("continue")) {
            emit("continue");
        } else if (accept_keyword("break")) {
            emit("break");
        } else if (!read_assignment()) {
            print(read_call());
        }
        if (accept("-}}")) {
            skip_space();
        } else if (!accept("}}")) {
            fail();
        }
    }

    /// Reads `$a, $b` and the `sign` after them. If that sign does not follow, it reads nothing.
    std::vector<std::string_view> read_targets(std::string_view sign) {
        const std::string_view start = rest_;
        std::vector<std::string_view> names;
        while ((names.empty() || accept(",")) && accept("$")) names.push_back(take_name());
        if (accept(sign)) return names;
        rest_ = start;
        return {};
    }

    bool read_assignment() {
        const std::vector<std::string_view> declared = read_targets(":=");
        const std::vector<std::string_view> names = declared.empty() ? read_targets("=") : declared;
        if (names.empty()) return false;
        const std::string value = read_call();
        emit(fmt::format("set {} = {}", declared.empty() ? variable(names[0]) : declare(names[0]), value));
        return true;
    }

    void read_range() {
        const std::vector<std::string_view> names = read_targets(":=");
        const std::string item = fmt::format("item{}", ++names_);
        emit(fmt::format("for {} in {}", item, read_call()));
        open_block("endfor", item);
        if (names.size() > 1) emit(fmt::format("set {} = loop.index0", declare(names.front())));
        if (!names.empty()) blocks_.back().variables[names.back()] = item;
    }

    /// Reads an operand, or a function with its arguments.
    std::string read_call() {
        for (const GoFunction& function : kGoFunctions) {
            if (accept_keyword(function.name)) return fmt::format("({})", read_arguments(function));
        }
        for (const GoFunction& method : kGoMethods) {
            if (!accept_keyword(method.name)) continue;
            const std::string first = read_operand();
            return fmt::format("({}{})", first, read_arguments(method));
        }
        return read_operand();
    }

    std::string read_arguments(const GoFunction& function) {
        std::vector<std::string> arguments;
        for (skip_space(); !rest_.starts_with(')') && !rest_.starts_with('}') && !rest_.starts_with("-}");
             skip_space())
            arguments.push_back(read_operand());
        return fmt::format("{}{}{}", function.before, fmt::join(arguments, function.between), function.after);
    }

    std::string read_operand() {
        if (accept("(")) return read_fields(read_group());
        if (accept("$")) {
            const std::string_view name = take_name();
            return read_fields(name.empty() ? "root" : variable(name));
        }
        if (rest_.starts_with('.')) return read_fields(blocks_.back().dot);
        if (rest_.starts_with('"')) return read_string();
        if (accept("`")) {
            const std::string_view text = take(rest_.find('`'));
            accept("`");
            return hub::quote(text);
        }
        const bool is_negative = accept("-");
        const std::string_view word = take_name();
        if (word != "true" && word != "false" && !parse_number<int>(word, 10)) fail();
        return fmt::format("{}{}", is_negative ? "-" : "", word);
    }

    std::string read_group() {
        constexpr size_t kMaxDepth = 32;
        if (++depth_ > kMaxDepth) fail();
        std::string value = read_call();
        if (!accept(")")) fail();
        --depth_;
        return value;
    }

    /// Both languages have the same escapes.
    std::string read_string() {
        size_t end = 1;
        while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
        return std::string(take(end + 1));
    }

    /// In lower case, Ollama's `.Role`, `.Content` and `.Thinking` are a Jinja message's members.
    std::string read_fields(std::string value) {
        while (accept_exactly(".")) {
            const std::string field = in_lower_case(take_name());
            reads_messages_ |= field == "messages";
            if (!field.empty()) value += fmt::format("[\"{}\"]", field);
        }
        return value;
    }

    std::string_view rest_;
    std::string_view action_;  ///< The source from the current action on.
    std::string body_;
    std::vector<Block> blocks_{{.dot = "root"}};
    size_t names_ = 0;
    size_t depth_ = 0;
    bool reads_messages_ = false;
    bool has_responded_ = false;
};

}  // namespace

std::string jinja_from_go_template(std::string_view source) {
    return GoTranslator(source).translate();
}

}  // namespace reprise::app
