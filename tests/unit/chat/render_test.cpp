#include "chat/render.h"

#include "chat/template.h"
#include "model/llama/builtin_template.h"
#include "refusal.h"

namespace reprise::chat {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using Texts = std::vector<std::string>;

constexpr const char* kLenient =
    "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant><think>{% endif %}";

/// One system message at most, and then users and assistants in turn.
constexpr const char* kStrict =
    "{% set rest = messages[1:] if messages[0].role == 'system' else messages %}"
    "{% for m in rest %}{% if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('no') }}{% "
    "endif %}"
    "{% endfor %}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}";

Message said(Role role, std::string text) {
    return {.role = role, .parts = {{.text = std::move(text)}}};
}

Rendering render(std::string source, const Conversation& conversation) {
    return render_chat(ChatTemplate({.source = std::move(source)}), conversation);
}

Texts texts_in(const Rendering& rendering, const std::vector<model::TextRange>& ranges) {
    Texts texts;
    texts.reserve(ranges.size());
    for (const auto [begin, end] : ranges) texts.push_back(rendering.text.substr(begin, end - begin));
    return texts;
}

TEST(RenderChat, EqualsLlamaCppsRenderingInEveryBuiltInFormat) {
    const Conversation chat{.messages = {said(Role::system, " one \n"), said(Role::user, "\ttwo"),
                                         said(Role::assistant, "three\n\n"), said(Role::user, " four")}};
    std::vector<model::BuiltinTemplate::Turn> turns;
    turns.reserve(chat.messages.size());
    for (const Message& message : chat.messages)
        turns.push_back({.role = std::string(name(message.role)), .content = message.parts[0].text});

    for (const std::string& builtin : model::BuiltinTemplate::builtin_names()) {
        const std::string expected = model::BuiltinTemplate(builtin).render(turns);
        if (expected.contains("one")) {
            EXPECT_EQ(render(builtin, chat).text, expected) << builtin;
        } else {
            EXPECT_THAT(render(builtin, chat).text, testing::HasSubstr("one \n\n\n\ttwo")) << builtin;
        }
    }
}

TEST(RenderChat, TreatsAllButTheAssistantsTextAsLiteral) {
    const std::string odd = "a\0\x1A"s + "1\x1A.";
    for (const char* source : {"chatml", kLenient}) {
        const Rendering rendering =
            render(source, {.messages = {said(Role::system, odd), said(Role::user, "user"),
                                         said(Role::assistant, "c"), said(Role::tool, "d")}});
        EXPECT_THAT(texts_in(rendering, rendering.literals), ElementsAre(odd, "user", "d"));
    }
}

TEST(RenderChat, FindsTheGapsBetweenMessagesAndTheGenerationPrompt) {
    const Rendering rendering =
        render(kLenient, {.messages = {said(Role::system, "a"), said(Role::user, "b")}});
    EXPECT_THAT(texts_in(rendering, rendering.gaps), ElementsAre("<user>", "<assistant><think>"));
    EXPECT_EQ(rendering.opening(), "<assistant><think>");
}

TEST(RenderChat, LeavesAPrefillOpenAsTheTemplateWouldPrintItButUntrimmed) {
    const Rendering rendering =
        render(kLenient,
               {.messages = {said(Role::user, "a"), said(Role::assistant, "b ")}, .ending = Ending::prefill});
    EXPECT_EQ(rendering.text, "<user>a<assistant>b ");
    EXPECT_EQ(rendering.opening(), "<assistant>b ");
}

TEST(RenderChat, MergesOnlyWhatTheTemplateWouldRefuse) {
    const Conversation chat{
        .messages = {said(Role::system, "a"), said(Role::system, "b"), said(Role::user, "c"),
                     said(Role::user, "d"), said(Role::assistant, "e"), said(Role::system, "f"),
                     said(Role::user, "g")},
        .ending = Ending::none};
    EXPECT_EQ(render(kLenient, chat).text, "<system>a<system>b<user>c<user>d<assistant>e<system>f<user>g");
    EXPECT_EQ(render(kStrict, chat).text, "<system>a\n\nb<user>c\n\nd<assistant>e<user>f\n\ng");
    EXPECT_EQ(render(kStrict, {.messages = {said(Role::assistant, "a"), said(Role::user, "b")}}).text,
              "<user><assistant>a<user>b");
}

TEST(RenderChat, KeepsALaterSystemMessageInPlaceWhereTheTemplateWouldMoveIt) {
    const char* hoisting =
        "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
        "{% for m in messages if m.role != 'system' %}<{{ m.role }}>{{ m.content }}{% endfor %}";
    EXPECT_EQ(render(hoisting,
                     {.messages = {said(Role::system, "a"), said(Role::user, "b"), said(Role::system, "c")}})
                  .text,
              "a<user>b<user>c");
}

TEST(RenderChat, GivesContentAsBlocksToATemplateThatReadsNothingElse) {
    const char* of_blocks =
        "{% for m in messages %}{% for b in m.content %}{{ b.text }};{% endfor %}{% endfor %}";
    EXPECT_EQ(render(of_blocks, {.messages = {said(Role::user, "one")}}).text, "one;");
}

TEST(RenderChat, OpensTheSystemMessageWithTheDocumentsAndNamesEach) {
    const Rendering rendering =
        render("chatml", {.messages = {said(Role::system, "rules")},
                          .documents = {{.id = "a", .text = " one", .name = "a.txt"}, {.text = "two\n"}}});
    EXPECT_EQ(rendering.text,
              "<|im_start|>system\n one\n[End of a.txt]\n\ntwo\n[End of document "
              "2]\n\nrules<|im_end|>\n<|im_start|>assistant\n");
    EXPECT_THAT(rendering.documents,
                ElementsAre(DocumentEnd{"a", rendering.text.find("one") + 3, rendering.text.find("one")},
                            DocumentEnd{"", rendering.text.find("two") + 4, rendering.text.find("two"),
                                        digest_of_text("two\n")}));
}

TEST(RenderChat, AddsASystemMessageForADocumentAndLetsTheFormatTrimIt) {
    const Rendering rendering =
        render("gemma", {.messages = {said(Role::user, "Why?")}, .documents = {{.text = "\n text\n"}}});
    EXPECT_EQ(rendering.text, "<start_of_turn>user\ntext\n\nWhy?<end_of_turn>\n<start_of_turn>model\n");
    EXPECT_THAT(rendering.documents,
                ElementsAre(DocumentEnd{"", rendering.text.find("text") + 4, rendering.text.find("text"),
                                        digest_of_text("\n text\n")}));
}

TEST(RenderChat, TakesTheTemplateForToolsWhenThereAreSome) {
    const ChatTemplate both({.source = "plain", .tool_source = "for tools"});
    EXPECT_EQ(render_chat(both, {.messages = {said(Role::user, "a")}}).text, "plain");
    EXPECT_EQ(render_chat(both, {.messages = {said(Role::user, "a")}, .tools = {{.name = "b"}}}).text,
              "for tools");
}

TEST(RenderChat, NamesTheFlagThatReplacesAnUnusableTemplate) {
    EXPECT_THAT([] { render("{% if %}", {.messages = {said(Role::user, "a")}}); },
                is_refused("--chat-template", ErrorKind::unsupported));
}

TEST(RenderCompletion, PutsTheDocumentsDirectlyBeforeThePrompt) {
    const Rendering rendering =
        render_completion("prompt", std::vector<PromptDocument>{{"a", "one"}, {"b", "two"}});
    EXPECT_EQ(rendering.text, "one\n\ntwoprompt");
    EXPECT_THAT(texts_in(rendering, rendering.literals), ElementsAre("one\n\ntwo"));
    EXPECT_THAT(rendering.documents, ElementsAre(DocumentEnd{"a", 3}, DocumentEnd{"b", 8, 5}));
}

}  // namespace
}  // namespace reprise::chat
