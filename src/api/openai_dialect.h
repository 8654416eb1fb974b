#pragma once

#include <cstdint>
#include <ctime>
#include <span>
#include <string>

#include "api/dialect.h"
#include "api/json.h"
#include "engine/vocabulary.h"

namespace reprise::api {

/// OpenAI's chat completions and text completions, with `llama-server`'s `timings`.
class OpenAiDialect : public Dialect {
public:
    enum class Form : uint8_t { chat, text };

    struct Options {
        Form form = Form::chat;
        std::string model_name;
        bool include_usage = false;  ///< In a stream. A whole reply always has it.
    };

    /// `vocabulary` must outlive this.
    OpenAiDialect(Order order, const engine::Vocabulary& vocabulary, Options options);

    [[nodiscard]] std::string reply(std::span<const Answer> answers) const override;
    [[nodiscard]] std::string opening_events() const override;
    [[nodiscard]] std::string update_events(size_t index, const Answer& so_far,
                                            const Json& extras) const override;
    [[nodiscard]] std::string ending_events(size_t index, const Answer& answer) const override;
    [[nodiscard]] std::string closing_events(std::span<const Answer> answers) const override;

private:
    [[nodiscard]] bool is_chat() const { return options_.form == Form::chat; }
    [[nodiscard]] Json envelope(Json choices) const;

    /// The part of an answer that is `pieces`, which start `offset` characters into it.
    [[nodiscard]] Json choice(size_t index, std::span<const scheduler::Piece> pieces, size_t offset) const;

    void add_usage(Json& reply, std::span<const Answer> answers) const;

    const engine::Vocabulary& vocabulary_;
    Options options_;
    std::string id_;
    std::time_t created_;
};

}  // namespace reprise::api
