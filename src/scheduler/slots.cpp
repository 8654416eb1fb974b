// The Scheduler's saving, restoring and erasing of slots.

#include <algorithm>
#include <future>
#include <utility>

#include "scheduler/scheduler.h"
#include "store/archive.h"

namespace reprise::scheduler {
namespace {

TokenSpan tokens_of(const Slot& slot, const std::string& tenant) {
    return slot.tokens && slot.tenant == tenant ? TokenSpan(*slot.tokens) : TokenSpan();
}

}  // namespace

SlotTransfer Scheduler::save_slot(const std::string& tenant, size_t slot, const std::filesystem::path& path) {
    store::SlotFile file;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        file.snapshot.tokens.assign_range(tokens_of(slots[slot], tenant));
        file.prompt_length = std::min(slots[slot].prompt_length, file.snapshot.tokens.size());
    });
    if (!file.snapshot.tokens.empty())
        file.snapshot = state_of(tenant, file.snapshot.tokens, file.prompt_length);
    return {.tokens = file.snapshot.tokens.size(),
            .bytes = store::write_slot_file(path, origin(), file, engine_.memory().shape())};
}

SlotTransfer Scheduler::restore_slot(const std::string& tenant, size_t slot,
                                     const std::filesystem::path& path) {
    check_slot(slot);
    store::SlotFile file = store::read_slot_file(path, origin(), properties_.context, engine_.memory());
    pages::Snapshot& state = file.snapshot;
    check_tokens(state.tokens);
    state.tenant = tenant;
    if (!file.has_state && !state.tokens.empty()) state = state_of(tenant, state.tokens, file.prompt_length);

    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        slots[slot] = {
            .tenant = tenant,
            .tokens = state.tokens.empty() ? nullptr : std::make_shared<const Tokens>(state.tokens),
            .prompt_length = file.prompt_length};
        Workplace& workplace = dispatcher_.workplace();
        if (state.tokens.empty() || !workplace.has_cache()) return;
        workplace.tiers.save(state, 0);
        workplace.tiers.keep(state, 0, true);
    });
    // The state may be larger than RAM's budget and the write queue's, so it is held until the disk has it.
    if (archive_ != nullptr) archive_->flush();
    return {.tokens = state.tokens.size(), .bytes = file.bytes};
}

size_t Scheduler::erase_slot(const std::string& tenant, size_t slot) {
    Tokens tokens;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        tokens.assign_range(tokens_of(slots[slot], tenant));
        if (tokens.empty()) return;
        slots[slot] = {};
        size_t kept = 0;
        for (const Slot& other : slots)
            kept = std::max(kept, common_prefix(tokens, tokens_of(other, tenant)));
        dispatcher_.workplace().tiers.erase(tenant, tokens, kept);
    });
    if (archive_ != nullptr) archive_->flush();
    return tokens.size();
}

void Scheduler::with_idle_slot(size_t slot, const std::function<void(std::vector<Slot>&)>& action) {
    check_slot(slot);
    std::packaged_task<void(std::vector<Slot>&)> work([&](std::vector<Slot>& slots) {
        action(slots);
        const std::scoped_lock lock(status_mutex_);
        slots_ = slots;
    });
    std::future<void> done = work.get_future();
    inbox_->post(
        [this, slot, work = std::move(work)]() mutable { dispatcher_.when_idle(slot, std::move(work)); });
    try {
        done.get();
    } catch (const std::future_error&) {
        throw shutting_down();
    }
}

pages::Snapshot Scheduler::state_of(const std::string& tenant, Tokens tokens, size_t prompt_length) {
    pages::Snapshot state;
    Job job = enqueue({.prompt = std::move(tokens), .tenant = tenant, .max_tokens = 0},
                      Task::Errand{.prompt_length = prompt_length,
                                   .deliver = [&](pages::Snapshot made) { state = std::move(made); }});
    // An errand sends only its last event.
    std::optional<Event> last;
    while (!last) last = job.next(std::chrono::hours(1));
    if (const auto* error = std::get_if<Error>(&*last)) throw Error(*error);
    return state;
}

const store::Origin& Scheduler::origin() {
    std::call_once(has_origin_, [&] {
        origin_ = {.weights = options_.weights(),
                   .settings = engine_.traits().settings,
                   .build = engine_.traits().build};
    });
    return origin_;
}

}  // namespace reprise::scheduler
