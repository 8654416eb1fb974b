#include "chat/capabilities.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <string_view>

#include "base/error.h"

namespace reprise::chat {
namespace {

constexpr size_t kAbsent = std::string::npos;

calls::Tool look_up() {
    return {.name = "look_up",
            .description = "Looks a word up.",
            .parameters = R"({"type": "object", "required": ["word"],
                              "properties": {"word": {"type": "string", "description": "The word."}}})"};
}

/// Conversations are spelled with a letter for each turn: system, user, assistant, a call, a Call with
/// content, and a tool's result. A turn's tag is its number from 1.
class Prober {
public:
    Prober(const Printer& print, const calls::Format& format, const Manners& manners)
        : print_(print), format_(format), manners_(manners) {}

    /// Empty if the template refuses.
    [[nodiscard]] jinja::Text print(std::string_view letters, std::span<const calls::Tool> tools) const try {
        std::vector<Turn> turns;
        for (const char letter : letters) turns.push_back(turn(letter, turns));
        return print_({.turns = turns, .tools = tools.first(format_.is_generic() ? 0 : tools.size())},
                      manners_);
    } catch (const Error&) {
        return {};
    }

    /// Where each turn first appears.
    [[nodiscard]] std::vector<size_t> positions(std::string_view letters) const {
        const calls::Tool tool = look_up();
        const jinja::Text text = print(letters, {&tool, letters.contains('t') ? 1UZ : 0UZ});
        std::vector<size_t> found(letters.size(), kAbsent);
        for (const jinja::Mark& mark : text.marks() | std::views::reverse)
            found.at(mark.tag - 1) = mark.begin;
        return found;
    }

    /// Whether each system message gets the list of tools again.
    [[nodiscard]] bool repeats_tools() const {
        const calls::Tool tool = look_up();
        const auto mentions = [&](std::string_view letters) {
            const jinja::Text text = print(letters, {&tool, 1});
            return std::ranges::distance(std::views::split(text.bytes(), tool.description));
        };
        return mentions("ssu") > mentions("su");
    }

    /// Whether every turn is printed, in its order.
    [[nodiscard]] bool takes(std::string_view letters) const {
        const std::vector<size_t> found = positions(letters);
        return std::ranges::is_sorted(found) && found.back() != kAbsent;
    }

private:
    [[nodiscard]] Turn turn(char letter, std::span<const Turn> earlier) const {
        const auto tag = static_cast<uint32_t>(earlier.size() + 1);
        const jinja::Text words(std::format("Text {}.", tag), tag);
        const auto call_id = [&](uint32_t of) { return format_.replayed_id(std::format("call{:05}", of)); };
        if (letter == 's' || letter == 'u')
            return {.role = letter == 's' ? Role::system : Role::user, .content = words};
        if (letter == 't')
            return {
                .role = Role::tool, .content = words, .call_id = call_id(tag - 1), .tool_name = "look_up"};
        if (letter == 'a' || format_.is_generic() || !format_.replay().prints_calls)
            return {.role = Role::assistant, .content = words};
        return {.role = Role::assistant,
                .content = jinja::Text(letter == 'C' ? "Wait." : ""),
                .calls = {{.id = call_id(tag), .name = "look_up", .arguments = R"({"word": "once"})"}},
                .tag = tag};
    }

    const Printer& print_;
    const calls::Format& format_;
    const Manners& manners_;
};

}  // namespace

Manners learn_manners(const Printer& print, const calls::Format& format) {
    Manners manners;
    const Prober probe(print, format, manners);
    const auto adopt_if_it_helps = [&](bool& want, std::string_view letters) {
        if (probe.takes(letters)) return;
        want = true;
        want = probe.takes(letters);
    };
    adopt_if_it_helps(manners.wants_tool_list, "uau");
    adopt_if_it_helps(manners.wants_functions, "uau");
    adopt_if_it_helps(manners.wants_blocks, "uau");
    // It is no chat template as we know them, so it gets what the client sent.
    if (!probe.takes("uau")) return manners;

    const std::vector<size_t> with_system = probe.positions("suau");
    manners.takes_system = with_system[0] != kAbsent;
    manners.moves_system = manners.takes_system && with_system[0] > with_system[2];
    const bool repeats_tools = probe.repeats_tools();
    manners.takes_several_systems = !repeats_tools && probe.takes("ssu");
    manners.takes_later_system =
        !repeats_tools && probe.takes("suasu") && probe.takes("uasu") && probe.takes("us");
    manners.takes_several_users = probe.takes("uu");
    manners.takes_several_assistants = probe.takes("uaau");
    manners.takes_assistant_first = probe.takes("au");
    manners.takes_no_user = probe.takes("s");

    const calls::Tool terse{.name = "look_up", .parameters = R"({"properties": {"word": {}}})"};
    manners.wants_full_schemas = probe.print("u", {&terse, 1}).empty();

    manners.takes_results = probe.positions("uct")[2] != kAbsent;
    if (!manners.takes_results) return manners;
    manners.takes_content_with_calls = probe.takes("uCt") || !probe.takes("uct");
    manners.takes_user_after_result = probe.positions("uctu")[3] != kAbsent;
    return manners;
}

}  // namespace reprise::chat
