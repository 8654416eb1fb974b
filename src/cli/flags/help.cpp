#include "cli/flags/help.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

bool is_usual(const Flag& flag, Command command) {
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
        return std::ranges::contains(names, flag.long_name());
    };
    using enum Command;
    if (command == Command::check) {
        return is_one_of({"--json", "--model", "--hf-repo", "--ctx-size", "--threads", "--parallel",
                          "--kernels", "--n-gpu-layers", "--device", "--prefix-grid", "--store"});
    }
    if (command == serve || flag.only || is_one_of({"--store"})) return true;
    if (is_one_of({"--n-predict", "--temp", "--reasoning", "--json-schema"}))
        return is_among(command, ask | Command::chat);
    const Command reading = ask | Command::chat | warm | doc_add | doc_sync | doc_import | doc_convert;
    if (is_one_of({"--ctx-size", "--threads", "--cache-disk"})) return is_among(command, reading);
    return is_one_of({"--model", "--hf-repo"}) && is_among(command, reading | doc_ls | doc_show);
}

bool is_shown(const Flag& flag, Command command, Detail detail) {
    return flag.is_for(command) && (detail == Detail::all || is_usual(flag, command));
}

std::string indented(std::string_view lines) {
    std::string text;
    for (const auto line : std::views::split(lines, '\n'))
        text += fmt::format("  {}\n", std::string_view(line));
    return text;
}

std::string help_line(const Flag& flag) {
    const std::string variable = flag.env().empty() ? "" : fmt::format(" [{}]", flag.env());
    return fmt::format("  {:<26}  {}{}\n", fmt::format("{} {}", flag.names, flag.value), flag.help, variable);
}

/// `text` as a cell of a Markdown table.
std::string cell(std::string_view text) {
    const bool is_code = text.starts_with('`');
    std::string escaped;
    for (const char letter : text) {
        if (letter == '|' || (!is_code && std::string_view("<*\\").contains(letter))) escaped += '\\';
        escaped += letter;
    }
    return escaped;
}

std::string takers_of(const Flag& flag) {
    if (!flag.only) return "";
    std::vector<std::string> takers;
    std::vector<std::string> others;
    for (const CommandInfo& info : commands())
        (flag.is_for(info.command) ? takers : others).push_back(fmt::format("`{}`", info.name));
    return takers.size() > others.size() ? "All but " + joined(others, ", ") : joined(takers, ", ");
}

std::string reference_row(const Flag& flag) {
    std::string names = joined(flag.all_names(), "`, `");
    if (!flag.value.empty()) names += fmt::format(" {}", flag.value);
    std::string meaning = cell(flag.help);
    if (!flag.env().empty() && flag.env() != variable_for(flag.long_name()))
        meaning += fmt::format(". Variable: `{}`", flag.env());
    return fmt::format("| {} | {} | {} |\n", cell(fmt::format("`{}`", names)), meaning, takers_of(flag));
}

}  // namespace

std::vector<const Flag*> flags_of(const CommandInfo& info, Detail detail) {
    std::vector<const Flag*> flags;
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : group.flags) {
            if (is_shown(flag, info.command, detail)) flags.push_back(&flag);
        }
    }
    return flags;
}

std::string usage_of(const CommandInfo& info) {
    return fmt::format("reprise {}{}{}", info.name, info.arguments.empty() ? "" : " ", info.arguments);
}

std::string help_of(const CommandInfo& info, Detail detail) {
    std::string text = fmt::format("{}.\n\nUsage: {}\n\nExamples:\n{}", info.purpose, usage_of(info),
                                   indented(info.examples));
    for (const FlagGroup& group : flag_groups()) {
        std::string lines;
        for (const Flag& flag : group.flags) {
            if (is_shown(flag, info.command, detail)) lines += help_line(flag);
        }
        if (!lines.empty()) text += fmt::format("\n{}:\n{}", group.title, lines);
    }
    if (flags_of(info, detail).size() < flags_of(info, Detail::all).size())
        text += "\n--help-all adds the other flags for loading and running a model.\n";
    return text;
}

std::string overview_of(std::string_view family) {
    std::string text = "Reprise runs GGUF models, and reads each text once.\n\nCommands:\n";
    std::string examples;
    for (const CommandInfo& info : commands()) {
        if (!info.name.starts_with(family)) continue;
        text += fmt::format("  {:<33}  {}\n", usage_of(info), info.purpose);
        if (!family.empty() || is_among(info.command, Command::ask | Command::serve | Command::doc_sync))
            examples += indented(info.examples.substr(0, info.examples.find('\n')));
    }
    return fmt::format(
        "{}\nExamples:\n{}\nAfter a command, --help lists its flags. --version prints the version.\n", text,
        examples);
}

int print_reference(const Options& /*options*/) {
    std::string text = "### Usage\n\n| Command | What it does |\n|---|---|\n";
    for (const CommandInfo& info : commands())
        text += fmt::format("| {} | {} |\n", cell(fmt::format("`{}`", usage_of(info))), cell(info.purpose));
    for (const FlagGroup& group : flag_groups()) {
        text += fmt::format("\n### {}\n\n| Flag | Meaning | Only for |\n|---|---|---|\n", group.title);
        for (const Flag& flag : group.flags) text += reference_row(flag);
    }
    print(text);
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
