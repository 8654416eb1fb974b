#include "scheduler/waiting_queue.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

namespace reprise::scheduler {
namespace {

size_t slots_held(const RequestState& request, ActiveRequests active) {
    return static_cast<size_t>(std::ranges::count_if(
        active, [&](const auto& other) { return other->params().tenant == request.params().tenant; }));
}

}  // namespace

void WaitingQueue::push(std::shared_ptr<RequestState> request) {
    const auto place = request->was_preempted() ? entries_.begin() : entries_.end();
    entries_.insert(place, std::make_shared<Entry>(std::move(request)));
}

std::optional<WaitingQueue::Admission> WaitingQueue::pop(ActiveRequests active, std::span<const Slot> slots) {
    entries_.remove_if([](const EntryRef& entry) { return entry->request->is_cancelled(); });
    update_credit(active);
    std::vector<EntryRef> ready;
    std::ranges::copy_if(entries_, std::back_inserter(ready), [&](const EntryRef& entry) {
        const std::optional<size_t> slot = entry->request->params().slot;
        return !slot || !slots[*slot].is_busy;
    });
    if (ready.empty()) return std::nullopt;

    const EntryRef first = std::ranges::min(ready, {}, [&](const EntryRef& entry) {
        const RequestState& request = *entry->request;
        return request.was_preempted()
                   ? std::tuple(false, 0UZ, uint64_t{0})
                   : std::tuple(true, slots_held(request, active), last_admissions_[request.params().tenant]);
    });
    const bool fits = active.size() < slots.size() && capacity_.has_room_for(*first->request, active);
    if (credit_ > Time::duration::zero() && (!fits || ready.size() > 1)) {
        if (auto admission = overtake(ready, first, active, slots.size())) return admission;
    }
    if (fits) return take(first, {.request = first->request});
    if (credit_ < -kOvertakingBurst && first->request->was_preempted()) {
        if (auto admission = take_back(first, active, slots.size())) return admission;
    }
    for (const EntryRef& entry : ready) ask_disk(entry);
    return std::nullopt;
}

void WaitingQueue::update_credit(ActiveRequests active) {
    const Time now = model_context_.now();
    const Time::duration elapsed = now - std::exchange(credited_until_, now);
    credit_ = is_held_up_ ? credit_ - elapsed : std::min<Time::duration>(credit_ + elapsed, kOvertakingBurst);
    std::erase_if(overtakers_, [&](const auto& weak) { return !std::ranges::contains(active, weak.lock()); });
    is_held_up_ = !overtakers_.empty() && !entries_.empty();
}

/// Admits the shortest prefill out of turn, if there is room for it or room can be made. `first` is in turn.
std::optional<WaitingQueue::Admission> WaitingQueue::overtake(std::vector<EntryRef> ready,
                                                              const EntryRef& first, ActiveRequests active,
                                                              size_t slots) {
    const auto prefill = [&](const EntryRef& entry) { return expected_prefill(*entry, active); };
    std::erase_if(ready, [&](const EntryRef& entry) {
        return entry != first && (!is_much_shorter(prefill(entry), prefill(first)) ||
                                  slots_held(*entry->request, active) > slots_held(*first->request, active));
    });
    const EntryRef shortest = std::ranges::min(ready, {}, prefill);
    std::optional<Admission> admission = make_room(*shortest, active, slots);
    if (!admission || (shortest == first && admission->displaced.empty())) return std::nullopt;
    overtakers_.push_back(shortest->request);
    return take(shortest, std::move(*admission));
}

/// Displaces the longest prefills until the entry's request fits. Returns nothing if it then still does not.
std::optional<WaitingQueue::Admission> WaitingQueue::make_room(Entry& entry, ActiveRequests active,
                                                               size_t slots) {
    Admission admission{.request = entry.request};
    std::vector<std::shared_ptr<RequestState>> staying(std::from_range, active);
    while (staying.size() >= slots || !capacity_.has_room_for(*entry.request, staying)) {
        const auto prefill = [&](const std::shared_ptr<RequestState>& other) {
            const bool is_fair = slots_held(*entry.request, staying) <= slots_held(*other, staying);
            return is_fair ? displaceable_prefill(*other) : 0;
        };
        const auto longest = std::ranges::max_element(staying, {}, prefill);
        if (longest == staying.end() || !is_much_shorter(expected_prefill(entry, active), prefill(*longest)))
            return std::nullopt;
        admission.displaced.push_back(std::move(*longest));
        staying.erase(longest);
    }
    return admission;
}

/// Displaces the requests that were admitted out of turn until the entry's fits, if it then does.
std::optional<WaitingQueue::Admission> WaitingQueue::take_back(const EntryRef& entry, ActiveRequests active,
                                                               size_t slots) {
    Admission admission{.request = entry->request};
    std::vector<std::shared_ptr<RequestState>> staying(std::from_range, active);
    for (const auto& weak : overtakers_) {
        const std::shared_ptr<RequestState> overtaker = weak.lock();
        if (!overtaker->is_running() || !cache_keeps_work(*overtaker)) continue;
        std::erase(staying, overtaker);
        admission.displaced.push_back(overtaker);
        if (staying.size() < slots && capacity_.has_room_for(*entry->request, staying))
            return take(entry, std::move(admission));
    }
    return std::nullopt;
}

WaitingQueue::Admission WaitingQueue::take(const EntryRef& entry, Admission admission) {
    last_admissions_[entry->request->params().tenant] = ++admissions_;
    entries_.remove(entry);
    return admission;
}

size_t WaitingQueue::expected_prefill(Entry& entry, ActiveRequests active) {
    const RequestState& request = *entry.request;
    const Tokens& prompt = request.params().prompt;
    if (!request.uses_cache()) return prompt.size();
    if (!entry.in_memory) {
        size_t length = model_context_.tiers.ram().resumable(request.scope(), prompt);
        for (const auto& other : active) {
            if (other->is_running() && !model_context_.needs_checkpoints())
                length =
                    std::max(length, std::min(request.shareable_prefix(*other), other->sequence().length()));
        }
        entry.in_memory = length;
    }
    return prompt.size() - std::max(*entry.in_memory, entry.on_disk);
}

/// Requests of a similar length keep their order, and so do those that end within two batches anyway.
bool WaitingQueue::is_much_shorter(size_t prefill, size_t other) const {
    constexpr size_t kRatio = 4;
    return other > std::max(kRatio * prefill, prefill + 2 * model_context_.engine.traits().batch);
}

/// The tokens that the request has yet to prefill, or zero if to displace it would waste its work.
size_t WaitingQueue::displaceable_prefill(const RequestState& request) const {
    const size_t tokens = request.params().prompt.size();
    if (request.stage() == RequestState::Stage::following) return tokens - request.matched_length();
    if (!request.is_running() || !request.has_made_progress() || !cache_keeps_work(request)) return 0;
    return tokens - request.sequence().length();
}

bool WaitingQueue::cache_keeps_work(const RequestState& request) const {
    const size_t length = request.sequence().length();
    const bool has_room = model_context_.tiers.has_disk_cache() ||
                          model_context_.memory.sequence_bytes(length) <= model_context_.ram_bytes;
    const bool can_resume = !model_context_.needs_checkpoints() || model_context_.checkpoints.max_on_path > 0;
    return length == 0 || (request.uses_cache() && has_room && can_resume);
}

void WaitingQueue::ask_disk(const EntryRef& entry) {
    const RequestState& request = *entry->request;
    if (entry->disk != Entry::Disk::not_asked || !request.uses_cache()) return;
    entry->disk = Entry::Disk::asked;
    model_context_.tiers.locate(request.scope(), request.params().prompt,
                                [post = model_context_.post, weak = std::weak_ptr(entry)](size_t length) {
                                    post([weak, length] {
                                        if (const EntryRef waiting = weak.lock()) {
                                            waiting->on_disk = length;
                                            waiting->disk = Entry::Disk::answered;
                                        }
                                    });
                                });
}

void WaitingQueue::note_cached_state() {
    for (const EntryRef& entry : entries_) entry->in_memory.reset();
}

bool WaitingQueue::awaits_disk() const {
    return std::ranges::contains(entries_, Entry::Disk::asked, &Entry::disk);
}

}  // namespace reprise::scheduler
