#include "app/context_limit.h"

#include <algorithm>

#include "base/utf8.h"

namespace reprise::app {

size_t bytes_of(std::span<const std::string_view> texts) {
    size_t bytes = 0;
    for (const std::string_view text : texts) bytes += text.size();
    return bytes;
}

std::optional<size_t> estimate_excess(const model::Vocabulary& vocabulary,
                                      std::span<const std::string_view> texts, size_t room) {
    constexpr size_t kAlwaysCountedBytes = 256 * 1024UZ;
    constexpr size_t kMaxBytesPerToken = 6;  // In all but the most repetitive texts.
    constexpr size_t kSampleBytes = 32 * 1024UZ;
    const size_t bytes = bytes_of(texts);
    if (bytes <= std::max(kAlwaysCountedBytes, kMaxBytesPerToken * room)) return std::nullopt;

    size_t sampled = 0;
    size_t tokens = 0;
    for (std::string_view text : texts) {
        while (!text.empty()) {
            std::string_view sample = text.substr(0, kSampleBytes);
            if (sample.size() < text.size()) sample.remove_suffix(utf8::unfinished_tail(sample));
            text.remove_prefix(sample.size());
            sampled += sample.size();
            tokens += std::max(vocabulary.tokenize_prompt(sample, {}).size(), 1UZ) - 1;  // Less any BOS.
            // The margin is for the words that the samples cut in two.
            if (tokens > room + room / 8) return tokens * bytes / sampled;
        }
    }
    return std::nullopt;
}

void require_room(const model::Vocabulary& vocabulary, std::span<const std::string_view> texts,
                  size_t context) {
    if (const std::optional<size_t> tokens = estimate_excess(vocabulary, texts, context))
        throw ContextOverflow(*tokens, context);
}

std::string_view context_flag(const model::Model& model, const scheduler::EngineClient& scheduler) {
    const scheduler::EngineProperties properties = scheduler.properties();
    if (properties.is_context_limited_by_memory) return "--memory-limit";
    return properties.context < model.trained_context() ? "-c" : "";
}

ContextOverflow with_advice(const ContextOverflow& overflow, const model::Model& model,
                            const scheduler::EngineClient& scheduler) {
    return {overflow.prompt_tokens(), overflow.context_tokens(), context_flag(model, scheduler)};
}

}  // namespace reprise::app
