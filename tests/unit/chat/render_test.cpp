#include "chat/render.h"

#include "refusal.h"

namespace reprise::chat {
namespace {

using namespace std::string_literals;
using engine::ChatTemplate;
using testing::ElementsAre;
using Texts = std::vector<std::string>;

Texts literals_of(const Rendering& rendering) {
    Texts texts;
    texts.reserve(rendering.literals.size());
    for (const auto [begin, end] : rendering.literals)
        texts.push_back(rendering.text.substr(begin, end - begin));
    return texts;
}

TEST(RenderChat, EqualsTheLibrarysRenderingInEveryBuiltInFormat) {
    const std::vector<Message> messages{{.role = Role::system, .content = " one \n"},
                                        {.role = Role::user, .content = "\ttwo"},
                                        {.role = Role::assistant, .content = "three\n\n"},
                                        {.role = Role::user, .content = " "}};
    std::vector<ChatTemplate::Turn> turns;
    turns.reserve(messages.size());
    for (const auto& [role, content] : messages)
        turns.push_back({.role = std::string(name(role)), .content = content});

    for (const std::string& builtin : ChatTemplate::builtin_names()) {
        const ChatTemplate format(builtin);
        const std::string expected = format.render(turns);
        if (expected.contains("one")) {
            EXPECT_EQ(render_chat(format, messages, {}).text, expected) << builtin;
        } else {
            EXPECT_THAT([&] { render_chat(format, messages, {}); },
                        is_refused("no place for a system message"));
        }
    }
}

TEST(RenderChat, MarksWhatAllButTheAssistantWroteWhateverItHolds) {
    const std::string odd = "a\0\x1A"s + "1\x1A";
    const Rendering rendering = render_chat(ChatTemplate("chatml"),
                                            {{.role = Role::system, .content = odd},
                                             {.role = Role::user, .content = "user"},
                                             {.role = Role::assistant, .content = "c"},
                                             {.role = Role::tool, .content = "d"}},
                                            {});
    EXPECT_THAT(literals_of(rendering), ElementsAre(odd, "user", "d"));
}

TEST(RenderChat, OpensTheSystemMessageWithTheDocuments) {
    const Rendering rendering = render_chat(
        ChatTemplate("chatml"), {{.role = Role::system, .content = "rules"}}, Texts{" one", "two\n"});
    EXPECT_EQ(rendering.text,
              "<|im_start|>system\n one\n\ntwo\n\n\nrules<|im_end|>\n<|im_start|>assistant\n");
    EXPECT_THAT(rendering.document_ends,
                ElementsAre(rendering.text.find("one") + 3, rendering.text.find("two") + 4));
}

TEST(RenderChat, AddsASystemMessageForADocumentAndLetsTheFormatTrimIt) {
    const Rendering rendering = render_chat(ChatTemplate("gemma"), {{.content = "Why?"}}, Texts{"\n text\n"});
    EXPECT_EQ(rendering.text, "<start_of_turn>user\ntext\n\nWhy?<end_of_turn>\n<start_of_turn>model\n");
    EXPECT_THAT(rendering.document_ends, ElementsAre(rendering.text.find("text") + 4));
}

TEST(RenderChat, NamesTheFlagThatReplacesAnUnknownTemplate) {
    EXPECT_THAT([] { render_chat(ChatTemplate("{{ messages }}"), {{.content = "Hi"}}, {}); },
                is_refused("--chat-template", Fault::unsupported));
}

TEST(RenderCompletion, PutsTheDocumentsDirectlyBeforeThePrompt) {
    const Rendering rendering = render_completion("prompt", Texts{"one", "two"});
    EXPECT_EQ(rendering.text, "one\n\ntwoprompt");
    EXPECT_THAT(literals_of(rendering), ElementsAre("one\n\ntwo"));
    EXPECT_THAT(rendering.document_ends, ElementsAre(3, 8));
}

}  // namespace
}  // namespace reprise::chat
