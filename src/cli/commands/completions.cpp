#include <fmt/format.h>

#include <cstdlib>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/flags/help.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

/// What a shell can offer for a value or an argument, by the name that the help gives it.
enum class Offer : uint8_t { nothing, files, folders, choices };

Offer offer_for(std::string_view name) {
    if (name == "PATH" || name.contains("FILE")) return Offer::files;
    if (name == "DIR" || name == "FOLDER") return Offer::folders;
    return name.contains('|') ? Offer::choices : Offer::nothing;
}

std::string replaced(std::string_view text, char old, std::string_view fresh) {
    return joined(text | std::views::split(old), fresh);
}

std::string choices_of(std::string_view name) {
    return replaced(name, '|', " ");
}

/// Sampling flags would only be in the way of a command that answers nothing.
std::vector<const Flag*> offered_flags(const CommandInfo& info) {
    const bool offers_all = is_among(info.command, Command::ask | Command::chat | Command::check);
    return flags_of(info, offers_all ? Detail::all : Detail::usual);
}

std::vector<std::string_view> families() {
    return words_after("") | std::views::filter(is_family) | std::ranges::to<std::vector>();
}

std::string bash_action(std::string_view name) {
    if (offer_for(name) == Offer::files) return "offer=(-f)";
    if (offer_for(name) == Offer::folders) return "offer=(-d)";
    return fmt::format("offer=(-W '{}')", offer_for(name) == Offer::choices ? choices_of(name) : "");
}

std::string for_bash() {
    std::string of_commands;
    for (const CommandInfo& info : commands()) {
        std::vector<std::string_view> names{"--help"};
        for (const Flag* flag : offered_flags(info)) names.append_range(flag->all_names());
        of_commands += fmt::format("    '{} '*) {} flags='{}' ;;\n", info.name, bash_action(info.arguments),
                                   joined(names, " "));
    }
    for (const std::string_view family : families())
        of_commands +=
            fmt::format("    '{} ') offer=(-W '{}') ;;\n", family, joined(words_after(family), " "));

    std::string of_values;
    for (const Flag& flag : flag_groups() | std::views::transform(&FlagGroup::flags) | std::views::join) {
        if (flag.value.empty()) continue;
        of_values += fmt::format("    {}) {} ;;\n", joined(flag.all_names(), " | "), bash_action(flag.value));
    }
    return fmt::format(R"sh(_reprise() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} offer=(-W '') flags='--help --version'
    case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
    ' ') offer=(-W '{}') ;;
{}    esac
    if [[ $word == -* ]]; then offer=(-W "$flags"); fi
    case ${{COMP_WORDS[COMP_CWORD-1]}} in
{}    esac
    if [[ ${{offer[0]}} != -W ]]; then compopt -o filenames 2>/dev/null; fi
    mapfile -t COMPREPLY < <(compgen "${{offer[@]}}" -- "$word")
}}
complete -F _reprise reprise
)sh",
                       joined(words_after(""), " "), of_commands, of_values);
}

/// What a word does, where it is a command or a family's name.
std::string purpose_of(std::string_view family, std::string_view word) {
    const std::string name = family.empty() ? std::string(word) : fmt::format("{} {}", family, word);
    for (const CommandInfo& info : commands()) {
        if (info.name == name) return std::string(info.purpose);
    }
    return joined(words_after(word), ", ");
}

std::string zsh_quoted(std::string_view text) {
    return fmt::format("'{}'", replaced(text, '\'', R"('\'')"));
}

std::string zsh_action(std::string_view name) {
    if (offer_for(name) == Offer::files) return "_files";
    if (offer_for(name) == Offer::folders) return "_files -/";
    return offer_for(name) == Offer::choices ? fmt::format("({})", choices_of(name)) : " ";
}

std::string zsh_words(std::string_view family) {
    std::string list;
    for (const std::string_view word : words_after(family))
        list += ' ' + zsh_quoted(fmt::format("{}:{}", word, purpose_of(family, word)));
    return fmt::format("    '{} ') list=({} ); _describe command list ;;\n", family, list);
}

std::string zsh_command(const CommandInfo& info) {
    const int length = info.name.contains(' ') ? 2 : 1;
    std::string text = fmt::format(
        "    '{0} '*)\n        shift {1} words; (( CURRENT -= {1} ))\n        _arguments '--help[Show the "
        "help]'",
        info.name, length);
    for (const Flag* flag : offered_flags(info)) {
        const std::string help = replaced(replaced(flag->help, '\\', R"(\\)"), ']', R"(\])");
        const std::string value =
            flag->value.empty() ? "" : fmt::format(":{}:{}", flag->value, zsh_action(flag->value));
        for (const std::string_view name : flag->all_names())
            text += " \\\n            " + zsh_quoted(fmt::format("*{}[{}]{}", name, help, value));
    }
    return text + fmt::format(" \\\n            '*:argument:{}' ;;\n", zsh_action(info.arguments));
}

std::string for_zsh() {
    std::string cases = zsh_words("");
    for (const std::string_view family : families()) cases += zsh_words(family);
    for (const CommandInfo& info : commands()) cases += zsh_command(info);
    return fmt::format(R"sh(#compdef reprise
_reprise() {{
    local -a list
    case "${{words[2,CURRENT-1]}} " in
{}    esac
}}
# As a file in $fpath this is called to complete. If it is sourced, it has to introduce itself.
if [[ $funcstack[1] == _reprise ]]; then _reprise "$@"; else compdef _reprise reprise; fi
)sh",
                       cases);
}

std::string fish_quoted(std::string_view text) {
    return fmt::format("'{}'", replaced(replaced(text, '\\', R"(\\)"), '\'', R"(\')"));
}

std::string fish_action(std::string_view name) {
    if (offer_for(name) == Offer::files) return "-F";
    if (offer_for(name) == Offer::folders) return "-f -a '(__fish_complete_directories)'";
    return offer_for(name) == Offer::choices ? fmt::format("-f -a '{}'", choices_of(name)) : "-f";
}

std::string fish_command(const CommandInfo& info) {
    const std::string start = fmt::format(R"(complete -c reprise -n '__reprise_after "{} *"')", info.name);
    std::string text = fmt::format("{} {}\n", start, fish_action(info.arguments));
    for (const Flag* flag : offered_flags(info)) {
        text += start;
        for (const std::string_view name : flag->all_names())
            text += name.starts_with("--") ? fmt::format(" -l {}", name.substr(2))
                                           : fmt::format(" -o {}", name.substr(1));
        if (!flag->value.empty()) text += " -r " + fish_action(flag->value);
        text += fmt::format(" -d {}\n", fish_quoted(flag->help));
    }
    return text;
}

std::string fish_words(std::string_view family) {
    std::string text;
    for (const std::string_view word : words_after(family)) {
        text += fmt::format("complete -c reprise -n '__reprise_after \"{} \"' -f -a {} -d {}\n", family, word,
                            fish_quoted(purpose_of(family, word)));
    }
    return text;
}

std::string for_fish() {
    std::string text = R"sh(function __reprise_after
    set -l words (commandline -opc)
    string match -q -- $argv[1] "$words[2..] "
end
complete -c reprise -l help -d 'Show the help'
)sh" + fish_words("");
    for (const std::string_view family : families()) text += fish_words(family);
    for (const CommandInfo& info : commands()) text += fish_command(info);
    return text;
}

}  // namespace

int print_completion(const Options& options) {
    const std::string& shell = options.arguments.front();
    if (shell == "bash") {
        print(for_bash());
    } else if (shell == "zsh") {
        print(for_zsh());
    } else if (shell == "fish") {
        print(for_fish());
    } else {
        throw Error(ErrorKind::invalid, fmt::format("the shell must be bash, zsh or fish, not {:?}", shell));
    }
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
