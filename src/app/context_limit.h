#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/error.h"
#include "model/model.h"
#include "scheduler/engine_client.h"

// Refuses texts that are far too long for the context, without paying to tokenize all of them.
namespace reprise::app {

size_t bytes_of(std::span<const std::string_view> texts);

/// Estimates the tokens of `texts` if they are far more than `room`, and else returns nothing. It tokenizes
/// little more than `room` tokens, and skips texts that are short enough for the caller to count exactly.
std::optional<size_t> estimate_excess(const model::Vocabulary& vocabulary,
                                      std::span<const std::string_view> texts, size_t room);

/// Throws ContextOverflow if estimate_excess() finds an excess.
void require_room(const model::Vocabulary& vocabulary, std::span<const std::string_view> texts,
                  size_t context);

/// An overflow of a prompt that has documents, whose message tells how to ask about them all the same.
class DocumentOverflow : public ContextOverflow {
public:
    static constexpr std::string_view kAdvice =
        ". For documents of any length, name them in the field `search` of a chat request";

    explicit DocumentOverflow(const ContextOverflow& overflow)
        : ContextOverflow(overflow), message_(overflow.what() + std::string(kAdvice)) {}

    [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

private:
    std::runtime_error message_;  ///< Unlike a string, it can be copied without throwing.
};

/// The flag to raise for a longer context. Empty if `model` has all that it was trained on.
std::string_view context_flag(const model::Model& model, const scheduler::EngineClient& scheduler);

/// The same overflow, with a message that names that flag.
ContextOverflow with_advice(const ContextOverflow& overflow, const model::Model& model,
                            const scheduler::EngineClient& scheduler);

}  // namespace reprise::app
