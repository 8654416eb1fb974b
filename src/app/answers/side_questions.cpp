#include "app/answers/side_questions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "app/chat_prompts.h"
#include "app/request_recorder.h"
#include "chat/reply.h"

namespace reprise::app {
namespace {

/// The client's first token waits for these.
constexpr size_t kSideAnswerTokens = 64;

/// The last question, after the one before it, which a follow-up needs. The client's system prompt, tools and
/// format are for the final answer.
chat::Conversation side_conversation(const chat::Conversation& conversation) {
    const std::vector<std::string> questions = questions_of(conversation);
    std::string text = "Answer in one sentence, from the text above.\n";
    if (questions.size() > 1) text += "The question before was: " + questions[1] + "\n";
    if (!questions.empty()) text += questions.front();
    chat::Conversation side{.messages = {{.role = chat::Role::user, .parts = {{.text = std::move(text)}}}},
                            .variables = conversation.variables};
    side.variables["enable_thinking"] = "false";
    return side;
}

scheduler::Request side_settings(const GroundingContext& context) {
    const scheduler::Request& client = context.settings;
    return {.tenant = context.tenant,
            .salt = client.salt,
            .max_tokens = kSideAnswerTokens,
            .sampling = {.temperature = 0},
            .lora = client.lora,
            .speculation = client.speculation,
            .use_cache = client.use_cache};
}

}  // namespace

chat::PromptDocument as_prefix(const Excerpt& section) {
    return {.id = section.source->info.id, .text = std::string(section.text()), .name = section.source->name};
}

std::vector<std::string> ask_sections(std::span<const Excerpt> sections,
                                      const chat::Conversation& conversation, const GroundingContext& context,
                                      Grounding::Usage& usage) {
    const LoadedModel& model = context.model;
    const RequestRecorder recorder(model, context.request_log, context.tenant, context.route);
    chat::Conversation side = side_conversation(conversation);
    chat::ReplyOptions form{.format = model.chat_template.choose(false).format()};
    GenerationRequest generation;
    std::vector<scheduler::RequestHandle> handles;
    std::vector<size_t> asked;
    for (size_t index = 0; index < sections.size(); ++index) {
        side.documents = {as_prefix(sections[index])};
        const chat::Rendering rendering = chat::render_chat(model.chat_template, side);
        scheduler::Request request = side_settings(context);
        set_prompt(request, chat::tokenize(model.model.vocabulary(), rendering));
        if (request.prompt.size() + kSideAnswerTokens > model.scheduler.properties().context) continue;
        for (scheduler::Request::Document& document : request.documents)
            stamp_source(document, *sections[index].source);
        request.message_starts.clear();  // No turn follows.
        form.turn_options.opening = rendering.opening();
        preserve_markers(request, form.format, model.model.vocabulary());
        mark_reasoning(request, form.format, form.turn_options.opening);
        request.sampling.reasoning.tokens = 0;  // For a model that reasons whatever its template is told.
        handles.push_back(model.scheduler.submit(request));
        generation.prompts.push_back(std::move(request));
        asked.push_back(index);
    }

    const std::vector<GenerationResult> results =
        recorder.await(generation, std::move(handles), {.still_wanted = context.still_wanted});
    std::vector<std::string> answers(sections.size());
    for (const auto& [index, result] : std::views::zip(asked, results)) {
        answers[index] = chat::ParsedReply::of(form, result.text).text_of(chat::ParsedReply::Kind::text);
        usage.prompt += result.prompt_tokens();
        usage.cached += result.summary.cached_tokens;
        usage.generated += result.summary.generated_tokens;
    }
    return answers;
}

}  // namespace reprise::app
