#pragma once

#include <ctime>
#include <span>
#include <string>
#include <vector>

#include "app/loaded_model.h"
#include "chat/reply.h"
#include "model/vocabulary/vocabulary.h"
#include "server/dialect.h"
#include "server/fields/chat_request.h"
#include "server/http/json.h"
#include "server/openai/chat_tools.h"

namespace reprise::server {

/// What OpenAI's chat completions and text completions share, with `llama-server`'s `timings`.
class OpenAiDialect : public Dialect {
public:
    struct Options {
        std::string model_name;
        bool include_usage = false;  ///< For a stream. A reply that is not streamed always has it.
        bool shows_prompt = false;   ///< In `__verbose`, as `llama-server` does.
    };

    std::string closing_events(std::span<const app::GenerationResult> answers) override;

protected:
    /// `vocabulary` must outlive this. `object` is the value of that member in the reply, or in each chunk.
    OpenAiDialect(app::GenerationRequest generation, const model::Vocabulary& vocabulary, Options options,
                  std::string_view id_prefix, const char* object);

    static const char* finish_reason(const app::GenerationResult& answer);
    [[nodiscard]] const model::Vocabulary& vocabulary() const { return vocabulary_; }

    [[nodiscard]] Json whole(Json choices, std::span<const app::GenerationResult> answers) const;
    /// If `choice` has placeholders, `writer` must be the one that made them.
    [[nodiscard]] std::string chunk(Json choice, const Json& extras, JsonWriter* writer = nullptr) const;

    /// The chunk that ends an answer.
    [[nodiscard]] std::string last_chunk(Json choice, size_t index,
                                         const app::GenerationResult& answer) const;

private:
    [[nodiscard]] Json envelope(Json choices) const;

    const model::Vocabulary& vocabulary_;
    Options options_;
    std::string id_;
    const char* object_;
    std::time_t created_;
};

OpenAiDialect::Options read_openai_options(const Field& body, const app::LoadedModel& loaded);

class OpenAiTextDialect final : public OpenAiDialect {
public:
    OpenAiTextDialect(app::GenerationRequest generation, const model::Vocabulary& vocabulary,
                      Options options);

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& writer) const override;
    std::string update_events(size_t index, const app::GenerationResult& so_far, const Json& extras) override;
    std::string ending_events(size_t index, const app::GenerationResult& answer) override;
    std::string heartbeat_event() override;

private:
    /// The part of an answer that is `tokens`, which start `offset` characters into it.
    [[nodiscard]] Json choice(size_t index, std::span<const scheduler::OutputToken> tokens, size_t offset,
                              JsonWriter& writer) const;
};

class OpenAiChatDialect final : public OpenAiDialect {
public:
    OpenAiChatDialect(ChatGeneration chat, CallForms call_forms, const model::Vocabulary& vocabulary,
                      Options options);

    [[nodiscard]] Json reply(std::span<const app::GenerationResult> answers,
                             JsonWriter& writer) const override;
    std::string opening_events() override;
    std::string update_events(size_t index, const app::GenerationResult& so_far, const Json& extras) override;
    std::string ending_events(size_t index, const app::GenerationResult& answer) override;
    std::string heartbeat_event() override;

private:
    [[nodiscard]] const char* reason_for(const app::GenerationResult& answer,
                                         const chat::ParsedReply& reply) const;

    [[nodiscard]] Json citations_of(const chat::ParsedReply& reply) const;

    chat::ReplyOptions form_;
    CallForms call_forms_;
    Attribution attribution_;
    std::vector<chat::ParsedReply> replies_;  ///< Only used for a stream.
};

}  // namespace reprise::server
