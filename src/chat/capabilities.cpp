#include "chat/capabilities.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <string_view>

#include "base/error.h"

namespace reprise::chat {
namespace {

constexpr size_t kAbsent = std::string::npos;
constexpr const char* kBesideCall = "One moment.";

tools::Tool look_up() {
    return {.name = "look_up",
            .description = "Looks a word up.",
            .parameters = R"({"type": "object", "required": ["word"],
                              "properties": {"word": {"type": "string", "description": "The word."}}})"};
}

/// Renders test conversations. `roles` has one character for each turn: `s` system, `u` user, `i` a user's
/// image and text, `w` a user's text in the tags of a result, `a` assistant, `e` an empty answer, `r` an
/// answer with reasoning, `c` a tool call, `C` a tool call with content, and `t` a tool result. A turn's tag
/// is its position, counted from 1. That of `r` is on its reasoning alone.
class Prober {
public:
    Prober(const Renderer& render, const tools::Format& format, const TemplateCapabilities& capabilities)
        : render_(render), format_(format), capabilities_(capabilities) {}

    /// Returns an empty text if the template rejects the conversation.
    [[nodiscard]] jinja::Text render(std::string_view roles, std::span<const tools::Tool> tools) const try {
        std::vector<TemplateMessage> turns;
        for (const char role : roles) turns.push_back(turn(role, turns));
        return render_({.turns = turns, .tools = tools.first(format_.is_generic() ? 0 : tools.size())},
                       capabilities_);
    } catch (const Error&) {
        return {};
    }

    /// The offset at which each turn first appears in the output, or kAbsent.
    [[nodiscard]] std::vector<size_t> positions(std::string_view roles) const {
        const tools::Tool tool = look_up();
        const jinja::Text text = render(roles, {&tool, roles.contains('t') ? 1UZ : 0UZ});
        std::vector<size_t> found(roles.size(), kAbsent);
        for (const jinja::TaggedRange& range : text.tagged_ranges() | std::views::reverse)
            found.at(range.tag - 1) = range.begin;
        return found;
    }

    /// Whether each system message gets the list of tools again.
    [[nodiscard]] bool repeats_tools() const {
        const tools::Tool tool = look_up();
        const auto mentions = [&](std::string_view roles) {
            const jinja::Text text = render(roles, {&tool, 1});
            return std::ranges::distance(std::views::split(text.bytes(), tool.description));
        };
        return mentions("ssu") > mentions("su");
    }

    [[nodiscard]] bool omits_space_before_image() const {
        const jinja::Text plain = render("u", {});
        const jinja::Text with_image = render("i", {});
        if (plain.tagged_ranges().empty() || with_image.tagged_ranges().empty()) return false;
        const std::string opening = plain.bytes().substr(0, plain.tagged_ranges().front().begin);
        return opening.ends_with(' ') && !with_image.bytes().starts_with(opening) &&
               with_image.bytes().starts_with(opening.substr(0, opening.size() - 1));
    }

    [[nodiscard]] bool prints_schemas() const {
        const tools::Tool tool{.name = "look_up",
                               .description = "Looks a word up.",
                               .parameters = R"({"type": "object", "$defs": {"W": {"enum": ["qzdefined"]}},
            "properties": {"word": {"type": "string", "description": "The word.", "$ref": "#/$defs/W"}}})"};
        const std::string text = render("u", {&tool, 1}).bytes();
        return text.contains("qzdefined") && text.contains("#/$defs/W");
    }

    /// Whether the content of a turn with a call is rendered before it. `result` is the role of what follows.
    [[nodiscard]] bool takes_content_with_calls(char result) const {
        const tools::Tool tool = look_up();
        const auto call_in = [](const jinja::Text& text) {
            const auto call = std::ranges::find(text.tagged_ranges(), 2U, &jinja::TaggedRange::tag);
            return call == text.tagged_ranges().end() ? kAbsent : call->begin;
        };
        if (call_in(render(std::string("uc") + result, {&tool, 1})) == kAbsent) return true;
        const jinja::Text text = render(std::string("uC") + result, {&tool, 1});
        return call_in(text) != kAbsent && text.bytes().find(kBesideCall) < call_in(text);
    }

    /// Whether every turn is rendered, in order.
    [[nodiscard]] bool takes(std::string_view roles) const {
        const std::vector<size_t> found = positions(roles);
        return std::ranges::is_sorted(found) && found.back() != kAbsent;
    }

private:
    [[nodiscard]] TemplateMessage turn(char role, std::span<const TemplateMessage> earlier) const {
        const auto tag = static_cast<uint32_t>(earlier.size() + 1);
        const jinja::Text words(fmt::format("Text {}.", tag), tag);
        const auto call_id = [&](uint32_t of) { return format_.replayed_id(fmt::format("call{:05}", of)); };
        if (role == 's' || role == 'u')
            return {.role = role == 's' ? Role::system : Role::user, .content = words};
        if (role == 'i') return {.role = Role::user, .content = words, .has_image_block = true};
        if (role == 'w')
            return {.content = jinja::Text(fmt::format("{}.{}", kResultOpen, kResultClose), tag)};
        if (role == 'r') return {.role = Role::assistant, .content = jinja::Text("Yes."), .reasoning = words};
        if (role == 'e') return {.role = Role::assistant};
        if (role == 't')
            return {
                .role = Role::tool, .content = words, .call_id = call_id(tag - 1), .tool_name = "look_up"};
        if (role == 'a' || format_.is_generic() || !format_.replay().prints_calls)
            return {.role = Role::assistant, .content = words};
        return {.role = Role::assistant,
                .content = jinja::Text(role == 'C' ? kBesideCall : ""),
                .calls = {{.id = call_id(tag), .name = "look_up", .arguments = R"({"word": "once"})"}},
                .tag = tag};
    }

    const Renderer& render_;
    const tools::Format& format_;
    const TemplateCapabilities& capabilities_;
};

}  // namespace

TemplateCapabilities TemplateCapabilities::plainest() const {
    TemplateCapabilities plain = *this;
    plain.takes_several_systems = plain.takes_later_system = plain.takes_several_users = false;
    plain.takes_several_assistants = plain.takes_assistant_first = plain.takes_no_user = false;
    plain.takes_empty_answer = plain.takes_calls = plain.takes_results = false;
    return plain;
}

TemplateCapabilities detect_capabilities(const Renderer& render, const tools::Format& format) {
    TemplateCapabilities capabilities;
    const Prober probe(render, format, capabilities);
    const auto adopt_if_it_helps = [&](bool& want, std::string_view roles) {
        if (probe.takes(roles)) return;
        want = true;
        want = probe.takes(roles);
    };
    adopt_if_it_helps(capabilities.wants_tool_list, "uau");
    adopt_if_it_helps(capabilities.wants_functions, "uau");
    adopt_if_it_helps(capabilities.wants_blocks, "uau");
    // It cannot render even a plain conversation, so pass it the client's messages unchanged.
    if (!probe.takes("uau")) return capabilities;

    const std::vector<size_t> with_system = probe.positions("suau");
    capabilities.takes_system = with_system[0] != kAbsent;
    capabilities.moves_system = capabilities.takes_system && with_system[0] > with_system[2];
    const bool repeats_tools = probe.repeats_tools();
    capabilities.takes_several_systems = !repeats_tools && probe.takes("ssu");
    capabilities.takes_later_system =
        !repeats_tools && probe.takes("suasu") && probe.takes("uasu") && probe.takes("us");
    capabilities.takes_several_users = probe.takes("uu");
    capabilities.takes_several_assistants = probe.takes("uaau");
    capabilities.takes_assistant_first = probe.takes("au");
    capabilities.takes_no_user = probe.takes("s");
    capabilities.takes_empty_answer = !probe.render("ueu", {}).empty();
    capabilities.omits_space_before_image = probe.omits_space_before_image();
    capabilities.skips_tagged_users = !probe.takes("uru") && probe.takes("urw");
    capabilities.prints_schemas = probe.prints_schemas();

    capabilities.takes_results = probe.positions("uct")[2] != kAbsent;
    capabilities.takes_content_with_calls =
        probe.takes_content_with_calls(capabilities.takes_results ? 't' : 'u');
    capabilities.takes_system_after_result = capabilities.takes_later_system;
    if (!capabilities.takes_results) return capabilities;
    capabilities.lists_tools_in_first_turn = probe.takes("uct") && !probe.takes("ctu");
    capabilities.takes_result_without_call = probe.takes("uatau");
    capabilities.takes_user_after_result = probe.positions("uctu")[3] != kAbsent;
    capabilities.takes_system_after_result &= probe.positions("uctsct")[3] != kAbsent;
    return capabilities;
}

}  // namespace reprise::chat
