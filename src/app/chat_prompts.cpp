#include "app/chat_prompts.h"

#include <memory>
#include <utility>

#include "chat/tools/reasoning.h"

namespace reprise::app {

size_t count_documents(const chat::Conversation& conversation) {
    size_t count = conversation.documents.size();
    for (const chat::Message& message : conversation.messages) {
        for (const chat::Part& part : message.parts) count += part.document_name ? 1 : 0;
    }
    return count;
}

void set_prompt(scheduler::Request& request, chat::Prompt prompt) {
    request.prompt = std::move(prompt.tokens);
    request.images = std::move(prompt.images);
    request.message_starts = std::move(prompt.message_starts);
    request.loop_start = prompt.loop_start;
    for (auto& [id, end, begin, digest] : prompt.documents)
        request.documents.push_back({.id = std::move(id), .end = end, .begin = begin, .digest = digest});
}

void preserve_markers(scheduler::Request& request, const tools::Format& format,
                      const model::Vocabulary& vocabulary) {
    for (const std::string& marker : format.markers()) {
        for (const Token token : vocabulary.tokenize(marker, {})) {
            if (vocabulary.is_control(token))
                request.preserved_tokens[token] = vocabulary.piece(token, /*special=*/true);
        }
    }
}

void mark_reasoning(scheduler::Request& request, const tools::Format& format, std::string_view opening) {
    using State = tools::Reasoning::State;
    auto [state, open, close] = tools::reasoning_after(format, opening);
    if (state != State::ahead && state != State::open) return;
    sampling::ReasoningBudget& budget = request.sampling.reasoning;
    budget.open = std::move(open);
    budget.close = std::move(close);
    budget.is_open = state == State::open;
}

void leave_room_for_answer(scheduler::Request& request, const tools::TurnOptions& turn_options) {
    sampling::ReasoningBudget& budget = request.sampling.reasoning;
    const bool is_owed = turn_options.answer_schema || turn_options.choice == tools::ToolChoice::required;
    if (is_owed && request.max_tokens && !budget.is_open && !budget.tokens)
        budget.tokens = *request.max_tokens / 2;
}

void stop_in_content(scheduler::Request& request, chat::ReplyOptions& form) {
    if (request.stop.empty()) return;
    form.stop = request.stop;
    // The scheduler parses the answer as its receiver will, so both find the same stop at the same token.
    request.make_stop_finder = [options = std::make_shared<const chat::ReplyOptions>(form)] {
        return [reply = std::make_shared<chat::ParsedReply>(*options)](std::string_view text, bool is_last) {
            reply->read(text);
            if (is_last) reply->finish();
            return reply->stop();
        };
    };
}

}  // namespace reprise::app
