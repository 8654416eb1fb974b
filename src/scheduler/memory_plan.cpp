#include "scheduler/memory_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/os/machine.h"

namespace reprise::scheduler {
namespace {

/// The longest sequence is a multiple of this, so that it seldom differs between launches.
constexpr size_t kContextStep = 256;

/// Waiting requests have at least one part in this many.
constexpr uint64_t kQueueParts = 8;

/// A prompt is held as a body, as parsed and rendered text, and as tokens.
constexpr uint64_t kPromptTokenBytes = 24;

uint64_t bytes_in(engine::Engine& engine, size_t tokens, size_t shared) {
    const kv::KvSpec& shape = engine.kv_pool().shape();
    // One page more is for the copy of a partly filled one, or for draft tokens that cross into it.
    const auto pages = [](size_t count) { return divide_up(count, kv::kPageTokens) + 1; };
    // A window need not start at a page, and its pages are released only after a batch.
    const size_t window = std::min(tokens, shape.window_tokens + engine.traits().batch + kv::kPageTokens);
    // A checkpoint is read or taken, and speculation takes a snapshot.
    constexpr uint64_t kOpaqueCopies = 2;
    return pages(tokens - shared) * shape.full.page_bytes() + pages(window) * shape.window.page_bytes() +
           kOpaqueCopies * shape.opaque_bytes;
}

}  // namespace

MemoryPlan::MemoryPlan(engine::Engine& model, engine::Engine* draft, const SchedulerOptions& options)
    : model_(model),
      draft_(draft),
      connection_bytes_(options.connection_bytes),
      state_bytes_(options.state_bytes.value_or(options.memory->available())),
      longest_sequence_(longest_within(state_bytes_ - state_bytes_ / kQueueParts)) {
    if (longest_sequence_ == 0) {
        throw Error(ErrorKind::invalid,
                    fmt::format("the model leaves {} MiB of the {} MiB that may be used, which is too little "
                                "for {} tokens: allow more with --memory-limit, or take a smaller model",
                                state_bytes_ / kMiB, options.memory->limit() / kMiB, kContextStep));
    }
    const size_t longest = std::min(longest_sequence_, model.traits().sequence_context());
    // Under a tiny limit the reserve makes up the difference, so that every slot can still be used.
    const uint64_t least = 2 * model.traits().slots * connection_bytes_;
    requests_ = std::make_shared<MemoryBudget>(
        std::max(state_bytes_ - sequence_bytes(longest) - batch_bytes(), least));
}

// The draft model shares pages only through its cache, which may have lost them.
uint64_t MemoryPlan::sequence_bytes(size_t tokens, size_t shared) const {
    return bytes_in(model_, tokens, shared) + (draft_ == nullptr ? 0 : bytes_in(*draft_, tokens, 0));
}

uint64_t MemoryPlan::batch_bytes() const {
    const auto token_bytes = [](engine::Engine* engine) {
        return engine == nullptr ? 0 : engine->kv_pool().shape().full.token_bytes();
    };
    return model_.traits().batch * (token_bytes(&model_) + token_bytes(draft_));
}

size_t MemoryPlan::longest_within(uint64_t bytes) const {
    const auto steps = std::views::iota(uint32_t{1}, uint32_t{1} << 24U);
    const auto too_many = std::ranges::partition_point(
        steps, [&](size_t count) { return sequence_bytes(count * kContextStep) + batch_bytes() <= bytes; });
    return static_cast<size_t>(too_many - steps.begin()) * kContextStep;
}

MemoryBudget::Charge MemoryPlan::charge(const Request& request) const {
    uint64_t bytes = connection_bytes_ + request.prompt.size() * kPromptTokenBytes;
    for (const model::ImageRef& image : request.images) bytes += image->file.size();
    if (requests_->used() == 0 || bytes <= requests_->available()) return {requests_, bytes};
    throw Error(ErrorKind::unavailable,
                fmt::format("the queue is full ({} MiB of requests): send the request again in a moment",
                            requests_->used() / kMiB));
}

}  // namespace reprise::scheduler
