#include "scheduler/state_memory.h"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "base/os/machine.h"
#include "base/os/process_memory.h"

namespace reprise::scheduler {
namespace {

constexpr std::chrono::minutes kBackOffTime{1};

/// The heap is trimmed after evicting this much.
constexpr uint64_t kHeapTrimBytes = 4 * kMiB;

/// The pages that the requests hold in either model, or are about to find in `ram`.
std::vector<kv::Page> pages_in_use(ActiveRequests active, cache::PrefixTree& ram) {
    std::vector<kv::Page> pages;
    const auto add_pages = [&](const Sequence& sequence) {
        pages.append_range(sequence.table().full());
        pages.append_range(sequence.table().window());
    };
    for (const auto& request : active) {
        if (request->is_running()) {
            add_pages(request->sequence());
        } else if (request->stage() != RequestState::Stage::ended && request->uses_cache()) {
            const Tokens& prompt = request->params().prompt;
            pages.append_range(ram.find(request->scope(), prompt, prompt.size() - 1).prefix.pages);
        }
        if (request->draft() != nullptr && request->draft()->sequence() != nullptr)
            add_pages(*request->draft()->sequence());
    }
    return pages;
}

}  // namespace

uint64_t StateMemory::room() const {
    const uint64_t room = left_of(share_.room(), model_context_.memory.request_bytes() + abandoned_bytes());
    return model_context_.now() < ceiling_end_ ? std::min(room, ceiling_) : room;
}

void StateMemory::trim(ActiveRequests active, uint64_t running_bytes) {
    const auto idle_room = static_cast<double>(share_.idle_room(left_of(room(), running_bytes)));
    uint64_t idle_bytes = 0;
    uint64_t page_bytes = 0;
    for (ModelContext* model : model_context_.with_draft()) {
        const auto part = static_cast<uint64_t>(idle_room * model->ram_share);
        trim(*model, active, part);
        idle_bytes += std::min(part, model->tiers.ram().bytes());
        page_bytes += model->engine.kv_pool().bytes_held();
    }
    share_.note_pages(page_bytes);
    share_.hold(running_bytes + model_context_.memory.request_bytes() + abandoned_bytes(), idle_bytes);
}

void StateMemory::drop_idle_state(ActiveRequests active) {
    for (ModelContext* model : model_context_.with_draft()) trim(*model, active, 0);
}

void StateMemory::trim(ModelContext& model, ActiveRequests active, uint64_t idle_bytes) {
    // Recurrent state is large, so the room for the next checkpoint is made before that is taken, unless that
    // would leave none in RAM.
    const uint64_t checkpoint = model.engine.kv_pool().shape().opaque_bytes;
    const bool makes_room =
        model.ram_bytes >= 2 * checkpoint && std::ranges::any_of(active, [](const auto& request) {
            return request->is_running() && request->uses_cache();
        });
    const uint64_t limit = std::min(idle_bytes, model.ram_bytes - (makes_room ? checkpoint : 0));
    const uint64_t before = model.tiers.ram().bytes();
    if (before <= limit) return;
    model.tiers.trim(limit, pages_in_use(active, model.tiers.ram()));

    // It also lies on the heap, which would keep the memory that pages now need.
    if (checkpoint > 0) evicted_bytes_ += before - model.tiers.ram().bytes();
    if (evicted_bytes_ < kHeapTrimBytes) return;
    evicted_bytes_ = 0;
    release_free_heap();
}

void StateMemory::back_off(uint64_t running_bytes) {
    ceiling_ = left_of(running_bytes, 1);
    ceiling_end_ = model_context_.now() + kBackOffTime;
}

uint64_t StateMemory::begin_lookup(const std::shared_ptr<RequestState>& request) {
    for (Lookup& earlier : lookups_ | std::views::values) {
        if (earlier.request.lock() == request) earlier.request.reset();
    }
    const uint64_t bytes = model_context_.memory.sequence_bytes(request->params().prompt.size());
    lookups_[++lookup_count_] = {.request = request, .bytes = bytes};
    return lookup_count_;
}

uint64_t StateMemory::abandoned_bytes() const {
    uint64_t bytes = 0;
    for (const Lookup& lookup : lookups_ | std::views::values) {
        const std::shared_ptr<RequestState> request = lookup.request.lock();
        if (!request || request->stage() != RequestState::Stage::looking_up) bytes += lookup.bytes;
    }
    return bytes;
}

}  // namespace reprise::scheduler
