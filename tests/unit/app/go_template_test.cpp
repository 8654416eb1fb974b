#include "app/models/go_template.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "chat/render.h"
#include "chat/template.h"

namespace reprise::app {
namespace {

/// Each text's first letter gives its role.
std::string prompt_of(std::string_view go_template, const std::vector<std::string>& texts) {
    chat::Conversation conversation;
    for (const std::string& text : texts) {
        const chat::Role other = text[0] == 'S' ? chat::Role::system : chat::Role::assistant;
        conversation.messages.push_back(
            {.role = text[0] == 'U' ? chat::Role::user : other, .parts = {{.text = text}}});
    }
    return chat::render_chat(chat::ChatTemplate({.source = jinja_from_go_template(go_template)}),
                             conversation)
        .text;
}

TEST(GoTemplate, RunsAnOlderTemplateForEachExchangeAndLeavesTheLastOpen) {
    constexpr const char* kSource =
        "{{ if .System }}<s {{ .System }}>{{ end }}{{ if .Prompt }}<u {{ .Prompt }}>{{ end }}<a {{ .Response "
        "}}>\n";
    EXPECT_EQ(prompt_of(kSource, {"U1"}), "<u U1><a ");
    EXPECT_EQ(prompt_of(kSource, {"S", "U1", "A1", "U2"}), "<s S><u U1><a A1>\n<u U2><a ");
}

TEST(GoTemplate, PutsTheResponseAtTheEndOfATemplateThatLacksIt) {
    EXPECT_EQ(prompt_of("[Q] {{ .Prompt }} [A]", {"U1", "A1", "U2"}), "[Q] U1 [A]A1[Q] U2 [A]");
}

TEST(GoTemplate, LoopsOverMessagesWithVariablesAndFunctions) {
    constexpr const char* kSource = R"go({{- /* A comment. */ -}}
{{- $notes := "" }}
{{- range $i, $message := .Messages }}
  {{- $is_last := eq (len (slice $.Messages $i)) 1 }}
  {{- if eq .Role "system" }}{{ $notes = printf "%s(%s)" $notes .Content }}{{ continue }}
  {{- else if eq .Role "user" "tool" }}<{{ $i }}{{ $notes }} {{ $message.Content }}>{{ $notes = `` }}
  {{- else }}[{{ .Content }}{{ if not $is_last }}]{{ end }}
  {{- end }}
  {{- if and $is_last (ne .Role "assistant") }} {{ (index $.Messages 0).Role }} {{ $.System }}[{{ end -}}
{{ end }})go";
    EXPECT_EQ(prompt_of(kSource, {"S", "U1", "A1", "U2"}), "<1(S) U1>[A1]<3 U2> system S[");
}

TEST(GoTemplate, KeepsAnInnerVariableApartFromAnOuterOneOfItsName) {
    EXPECT_EQ(
        prompt_of(R"({{ $x := "a" }}{{ if .Prompt }}{{ $x := "b" }}{{ $x }}{{ end }}{{ $x }} {{ .Prompt }})",
                  {"U"}),
        "ba U");
}

TEST(GoTemplate, LeavesJinjasOwnSyntaxAsText) {
    EXPECT_EQ(prompt_of("{% x %} {# \"\\n\" #} é\n{{ .Prompt }} }}\n", {"U{{ 1 }}"}),
              "{% x %} {# \"\\n\" #} é\nU{{ 1 }} }}\n");
}

TEST(GoTemplate, NeverReachesWhatItWouldDoWithTools) {
    EXPECT_EQ(
        prompt_of("{{ if gt (len .Tools) 0 }}T{{ end }}{{ range .Tools }}{{ json .Function.Name }}{{ end }}"
                  "{{ range .Messages }}{{ .Content }}{{ range .ToolCalls }}{{ . }}{{ end }};{{ end }}",
                  {"U1", "A1", "U2"}),
        "U1;A1;U2;");
}

TEST(GoTemplate, RefusesWhatItCannotTranslate) {
    for (const char* source :
         {"{{ template \"x\" }}", "{{ .Prompt | html }}", "{{ $x }}", "{{ end }}", "{{ .Prompt",
          "{{ if .Prompt }}", "{{ (len .Prompt }}", "{{ \"open }}", "{{ and", "{{"})
        EXPECT_THROW(jinja_from_go_template(source), Error) << source;
    EXPECT_THROW(jinja_from_go_template("{{ " + std::string(100'000, '(')), Error);
}

}  // namespace
}  // namespace reprise::app
