#include "app/check/embedding_trials.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <span>
#include <vector>

#include "scheduler/adapter_scales.h"
#include "scheduler/embedding_queue.h"

namespace reprise::check {
namespace {

using engine::Embedding;
using engine::EmbeddingInput;

constexpr size_t kTexts = 6;

/// The tokens of the longest text, which are fewer for a large model.
size_t text_length(const app::LoadedModel& loaded) {
    constexpr uint64_t kWork = 200'000'000'000;  // Parameters times tokens.
    const size_t affordable = std::clamp<uint64_t>(kWork / loaded.model.parameter_count(), 32, 256);
    return std::min(affordable, loaded.embeddings->traits().longest);
}

/// Of different lengths, so that a batch has them at odd offsets.
std::vector<EmbeddingInput> texts_to_embed(Session& session) {
    const app::LoadedModel& loaded = session.loaded();
    std::vector<EmbeddingInput> texts;
    for (size_t i = 1; i <= kTexts; ++i) {
        texts.push_back({.tokens = session.opening(std::max<size_t>(1, text_length(loaded) * i / kTexts)),
                         .adapters = loaded.scheduler.adapters().resolve("default", {})});
    }
    return texts;
}

}  // namespace

void try_embeddings(Session& session) {
    scheduler::EmbeddingQueue& queue = *session.loaded().embeddings;
    const std::vector<EmbeddingInput> texts = texts_to_embed(session);
    const auto one_by_one = [&] {
        std::vector<Embedding> embeddings;
        for (const EmbeddingInput& text : texts)
            embeddings.append_range(queue.embed({&text, 1}, session.still_wanted()));
        return embeddings;
    };
    session.begin_step("Embedding texts one by one");
    const std::vector<Embedding> expected = one_by_one();
    const auto judge = [&](Trial& trial, std::span<const Embedding> found) {
        for (const auto& [text, a, b] : std::views::zip(texts, found, expected)) {
            trial.prompt_tokens += text.tokens.size();
            trial.judge(compare_embeddings(a, b));
        }
    };

    const bool is_exact = queue.traits().exact;
    session.run({.name = "embedding_again", .title = "Texts embedded again", .promises_bits = is_exact},
                [&](Trial& trial) { judge(trial, one_by_one()); });
    session.run({.name = "embedding_batch", .title = "Texts embedded together", .promises_bits = is_exact},
                [&](Trial& trial) {
                    judge(trial, queue.embed(texts, session.still_wanted()));
                    // Timed only now, as a GPU compiles its kernels for a batch's shape on first use.
                    const auto start = std::chrono::steady_clock::now();
                    queue.embed(texts, session.still_wanted());
                    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
                    session.report().speeds.embedding =
                        Speed{.tokens = trial.prompt_tokens, .seconds = time.count()};
                });
}

}  // namespace reprise::check
