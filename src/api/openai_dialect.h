#pragma once

#include <ctime>
#include <span>
#include <string>

#include "api/dialect.h"
#include "api/json.h"
#include "engine/vocabulary.h"

namespace reprise::api {

/// OpenAI's chat completions, with `llama-server`'s `timings`.
class OpenAiDialect : public Dialect {
public:
    struct Options {
        std::string model_name;
        Tokens prompt;
        bool logprobs = false;
        bool include_usage = false;  ///< In a stream. A whole reply always has it.
    };

    /// `vocabulary` must outlive this.
    OpenAiDialect(const engine::Vocabulary& vocabulary, Options options);

    std::string reply(const Answer& answer) override;
    std::string opening_events() override;
    std::string piece_events(const scheduler::Piece& piece) override;
    std::string closing_events(const Answer& answer) override;

private:
    [[nodiscard]] Json envelope(const char* object, Json choices) const;
    [[nodiscard]] Json chunk(Json choice) const;
    void add_logprobs(Json& choice, std::span<const scheduler::Piece> pieces) const;

    const engine::Vocabulary& vocabulary_;
    Options options_;
    std::string id_;
    std::time_t created_;
};

}  // namespace reprise::api
