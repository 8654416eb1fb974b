#include "scheduler/scheduler.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

using kv::kPageTokens;
using Stage = RequestState::Stage;

/// Fewer tokens than this in a batch waste too much on reading the weights.
constexpr size_t kSizeableBatch = 32;

/// A request waits for another to compute their common tokens only if that saves it this many.
constexpr size_t kWorthFollowing = 16;

/// A request is admitted with room for this much of its answer, so that it is not preempted at once.
constexpr size_t kHeadroom = 64;

/// A draft model is taken to read this many tokens in the time that the model reads one.
constexpr size_t kDraftSpeedUp = 4;

constexpr size_t kRetirementsKept = 64;

/// Runs a step of one task, so that its failure is that task's alone.
template <class Step>
void guarded(RequestState& task, const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        task.fail(Error(ErrorKind::internal, error.what()));
    }
}

size_t tokens_in_same_pages(const Sequence& a, const Sequence& b) {
    const auto pages = a.table().full().first(std::min(a.length(), b.length()) / kPageTokens);
    if (pages.empty() || !pages.front()) return 0;
    return kPageTokens *
           static_cast<size_t>(std::ranges::mismatch(pages, b.table().full()).in1 - pages.begin());
}

/// A task that has or will have the first `fork` tokens of another.
struct Lead {
    RequestState* leader = nullptr;
    size_t fork = 0;
};

/// The longest that is worth more to `task` than what it found in the cache.
Lead find_lead(const RequestState& task, std::span<const std::shared_ptr<RequestState>> active,
               bool needs_checkpoints) {
    Lead best;
    bool is_older = true;
    for (const auto& other : active) {
        is_older = is_older && other.get() != &task;
        // Only older tasks are waited for before they run, so no two wait for each other.
        if (other->stage() == Stage::ended || (!other->is_running() && !is_older)) continue;
        const size_t common = task.common_with(*other);
        const size_t reached = other->is_running() ? other->sequence().length() : 0;
        if (reached > common && needs_checkpoints) continue;
        // Whole pages that are there already are taken even for no gain, so that they are held once.
        const bool is_worthwhile =
            common >= task.found_length() + kWorthFollowing ||
            (reached >= common && common >= std::max(task.found_length(), kPageTokens) && !needs_checkpoints);
        if (is_worthwhile && common > best.fork) best = {.leader = other.get(), .fork = common};
    }
    return best;
}

}  // namespace

Scheduler::Scheduler(engine::Engine& engine, disk::DiskCache* disk_cache, const SchedulerOptions& options,
                     Hooks hooks, const DraftModel& draft)
    : options_(options),
      hooks_(std::move(hooks)),
      model_context_(engine, disk_cache, draft, options, hooks_.now, hooks_.post),
      slots_(engine.traits().slots) {
    model_context_.image_encoder = hooks_.image_encoder;
    publish();
}

void Scheduler::enqueue(std::shared_ptr<RequestState> task) {
    if (!task->request().documents.empty()) {
        for (const Invalidation& invalidation : invalidations_) {
            if (invalidation.tenant == task->request().tenant) task->forget(invalidation);
        }
    }
    waiting_.push_back(std::move(task));
}

void Scheduler::claim_document(const CacheScope& scope, const DocumentClaim& claim) {
    const auto overtakes = [&](const Invalidation& invalidation) {
        return invalidation.overtakes(claim.span);
    };
    if (std::ranges::none_of(invalidations_, overtakes)) apply(claim, {scope});
}

void Scheduler::apply(const DocumentClaim& claim, const std::vector<CacheScope>& scopes) {
    for (const auto& task : waiting_) task->claim(claim);
    for (const auto& task : active_) task->claim(claim);
    for (Slot& slot : slots_) {
        if (!slot.tokens || slot.scope.tenant != claim.tenant) continue;
        if (const auto span = claim.part_of(*slot.tokens, slot.documents)) slot.documents.push_back(*span);
    }
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.claim(scopes, claim);
}

void Scheduler::forget(const Invalidation& invalidation) {
    // Whoever deleted the document may have had no model, and so has claimed nothing.
    if (!invalidation.twin) {
        for (const DocumentClaim& claim : model_context_.tiers.claims_from(invalidation)) apply(claim, {});
    }
    if (invalidations_.size() == kRetirementsKept) invalidations_.pop_front();
    invalidations_.emplace_back(invalidation).successor = Tokens();
    for (const auto& task : waiting_) task->forget(invalidation);
    for (const auto& task : active_) task->forget(invalidation);
    for (Slot& slot : slots_) {
        if (std::ranges::any_of(slot.documents, [&](const auto& span) { return invalidation.covers(span); }))
            slot = {.is_busy = slot.is_busy};
    }
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.forget(invalidation);
    publish();
}

void Scheduler::clear(const std::string& tenant) {
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.clear_ram(tenant);
    publish();
}

void Scheduler::when_idle(size_t slot, std::move_only_function<void(std::vector<Slot>&)> action) {
    slot_actions_.emplace_back(slot, std::move(action));
}

bool Scheduler::step() {
    admit();
    make_room();
    for (const auto& task : active_) guarded(*task, [&] { start(task); });
    make_room();
    publish();
    const size_t active = active_.size();
    const bool has_run = run_batch();
    retire();
    return has_run || active_.size() != active ||
           std::ranges::contains(active_, Stage::needs_search, &RequestState::stage);
}

void Scheduler::admit() {
    std::erase_if(slot_actions_, [&](auto& entry) {
        if (slots_[entry.first].is_busy) return false;
        entry.second(slots_);
        return true;
    });
    std::erase_if(waiting_, [](const auto& task) { return task->is_cancelled(); });
    while (active_.size() < slots_.size()) {
        const auto next = next_to_admit();
        if (next == waiting_.end()) return;
        RequestState& task = **next;
        const auto lowest_idle =
            static_cast<size_t>(std::ranges::find(slots_, false, &Slot::is_busy) - slots_.begin());
        const size_t slot = task.request().slot.value_or(lowest_idle);
        const size_t needed = context_used() + claim(task) + std::min(kHeadroom, task.tokens_to_generate());
        if (!active_.empty() && needed > model_context_.engine.traits().context) return;
        last_admissions_[task.request().tenant] = ++admissions_;
        task.admit(slot);
        if (task.shows_in_slot()) slots_[slot] = task.record();
        slots_[slot].is_busy = true;
        active_.push_back(std::move(*next));
        waiting_.erase(next);
    }
}

/// One that was preempted has had its turn already. One that asks for a busy slot waits for that alone.
std::deque<std::shared_ptr<RequestState>>::iterator Scheduler::next_to_admit() {
    std::map<std::string_view, size_t> slots_held;
    for (const auto& task : active_) ++slots_held[task->request().tenant];
    const auto place_in_line = [&](const std::shared_ptr<RequestState>& task) {
        const std::string& tenant = task->request().tenant;
        return task->was_preempted() ? std::tuple(false, 0UZ, uint64_t{0})
                                     : std::tuple(true, slots_held[tenant], last_admissions_[tenant]);
    };
    auto ready = waiting_ | std::views::filter([&](const std::shared_ptr<RequestState>& task) {
                     const std::optional<size_t> slot = task->request().slot;
                     return !slot || !slots_[*slot].is_busy;
                 });
    return std::ranges::min_element(ready, {}, place_in_line).base();
}

/// A task's tokens, less those that it shares with an older one. Until it runs, that is a forecast.
size_t Scheduler::claim(const RequestState& task) const {
    size_t shared = 0;
    for (const auto& older : active_) {
        if (older.get() == &task || !model_context_.engine.traits().shares_pages) break;
        if (older->stage() == Stage::ended) continue;
        if (task.is_running()) {
            if (older->is_running())
                shared = std::max(shared, tokens_in_same_pages(task.sequence(), older->sequence()));
        } else if (!task.was_preempted()) {
            shared = std::max(shared, task.common_with(*older) / kPageTokens * kPageTokens);
        }
    }
    return task.stage() == Stage::ended ? 0 : task.request().prompt.size() - shared;
}

size_t Scheduler::context_used() const {
    size_t used = 0;
    for (const auto& task : active_) used += claim(*task);
    return used;
}

void Scheduler::make_room() {
    while (context_used() > model_context_.engine.traits().context) {
        const auto youngest = std::ranges::find_last_if(active_, [](const auto& task) {
                                  return task->stage() != Stage::ended;
                              }).begin();
        (*youngest)->preempt();
        ++model_context_.usage.preemptions;
        slots_[(*youngest)->slot()].is_busy = false;
        waiting_.push_front(std::move(*youngest));
        active_.erase(youngest);
    }
}

/// Takes a task a stage towards running. It starts from whichever is longest: what the cache has, or what
/// another task has or will have.
void Scheduler::start(const std::shared_ptr<RequestState>& task) {
    if (task->stage() == Stage::needs_search) {
        task->search([post = hooks_.post, weak = std::weak_ptr(task)](RequestState::Callback letter) {
            post([weak, letter = std::move(letter)]() mutable {
                if (const std::shared_ptr<RequestState> addressee = weak.lock()) letter(*addressee);
            });
        });
    }
    if (task->is_running()) task->sequence().images().check();
    if (task->stage() != Stage::found) return;

    const auto [leader, fork] = find_lead(*task, active_, model_context_.needs_checkpoints());
    if (leader == nullptr) {
        task->start();
    } else if (leader->is_running() && leader->sequence().length() >= fork) {
        task->start_from(*leader, fork);
    } else {
        task->follow();
        if (leader->is_running() && model_context_.needs_checkpoints()) leader->sequence().pause_at(fork);
    }
}

/// A batch cannot be interrupted, so it is sized by time: for cancelling, and for the streams beside it.
size_t Scheduler::reading_room(bool others_generate) const {
    if (others_generate && !options_.continuous_batching) return 0;
    if (seconds_per_token_ == 0) return 2 * kSizeableBatch;
    return std::max(kSizeableBatch, static_cast<size_t>((others_generate ? 0.25 : 1.0) / seconds_per_token_));
}

/// The tasks that may join the next batch: those under the adapters whose turn it is.
std::vector<RequestState*> Scheduler::take_turn(bool reads_prompts) {
    std::vector<RequestState*> ready;
    std::vector<AdapterSet> sets;
    for (const auto& task : active_) {
        if (!task->is_running() || task->is_cancelled() || !(reads_prompts || task->is_generating()))
            continue;
        if (task->sequence().images().is_starved()) continue;
        if (task->waits_for_draft()) continue;
        ready.push_back(task.get());
        sets.push_back(task->scope().adapters);
    }
    if (ready.empty()) return ready;
    const AdapterSet& set = turns_.next(sets, hooks_.now());
    std::erase_if(ready, [&](const RequestState* task) { return task->scope().adapters != set; });
    return ready;
}

/// Answers and their guesses first, and then at most `room` tokens of prompts.
Scheduler::Batch Scheduler::plan_batch(size_t room) {
    const std::vector<RequestState*> ready = take_turn(room > 0);
    Batch batch;
    const auto fill = [&](bool generating, size_t limit) {
        for (RequestState* task : ready) {
            if (batch.tokens >= limit || task->is_generating() != generating) continue;
            batch.tasks.push_back(task);
            batch.tokens += batch.runs.emplace_back(task->next_run(limit - batch.tokens)).tokens.size();
            if (!generating && !batch.runs.back().wants_logits)
                return;  // The oldest prompt is finished first.
        }
    };
    const size_t limit = model_context_.engine.traits().batch;
    fill(true, limit);
    add_guesses(batch, std::ranges::all_of(ready, &RequestState::is_generating) ? limit : limit / 2);
    fill(false, std::min(limit, batch.tokens + room));
    return batch;
}

/// Guesses share what is left of `limit` tokens, and of the context once each answer has its next token. So
/// none ever costs a request its room.
void Scheduler::add_guesses(Batch& batch, size_t limit) {
    if (batch.tasks.empty()) return;
    const auto left = [](size_t whole, size_t used) { return whole - std::min(whole, used); };
    const size_t spare = std::min(left(limit, batch.tokens), left(model_context_.engine.traits().context,
                                                                  context_used() + batch.tasks.size()));
    for (RequestState* task : batch.tasks) task->begin_guess(spare / batch.tasks.size());
    for (const std::vector<DraftSequence*> all = drafts();
         DraftSequence::run_batch(all, DraftSequence::Work::guessing, SIZE_MAX);) {
    }
    for (size_t i = 0; i < batch.tasks.size(); ++i) {
        try {
            batch.runs[i] = batch.tasks[i]->guessing_run().value_or(batch.runs[i]);
            batch.tokens += batch.runs[i].earlier_logits;
        } catch (const std::exception& error) {
            log::warning("a guess was not tried: {}", error.what());
        }
    }
}

/// No outcomes if the batch is empty, or has failed and ended all running tasks.
std::vector<engine::DecodeOutput> Scheduler::decode(const Batch& batch) {
    if (batch.runs.empty()) return {};
    ++model_context_.usage.batches;
    model_context_.usage.batch_runs += batch.runs.size();
    try {
        const Time start = hooks_.now();
        model_context_.engine.use_adapters(batch.tasks.front()->scope().adapters);
        std::vector<engine::DecodeOutput> outputs = model_context_.engine.decode(batch.runs);
        if (batch.tokens >= std::min(model_context_.engine.traits().batch, kSizeableBatch / 2)) {
            seconds_per_token_ = model_context_.seconds_since(start) / static_cast<double>(batch.tokens);
            model_context_.tiers.set_prefill_speed(seconds_per_token_);
        }
        return outputs;
    } catch (const std::exception& error) {
        for (const auto& task : active_) {
            if (task->is_running()) task->fail(Error(ErrorKind::internal, error.what()));
        }
        return {};
    }
}

/// False if neither model had work.
bool Scheduler::run_batch() {
    const size_t room = reading_room(std::ranges::any_of(active_, &RequestState::is_generating));
    const Batch batch = plan_batch(room);
    const std::vector<engine::DecodeOutput> outputs = decode(batch);
    // Before the tasks go on, since one that only reads a document ends there.
    const bool have_drafts_run = let_drafts_catch_up(kDraftSpeedUp * std::max(room, kSizeableBatch));
    for (size_t i = 0; i < outputs.size(); ++i)
        guarded(*batch.tasks[i], [&] { batch.tasks[i]->advance(outputs[i]); });
    return !batch.runs.empty() || have_drafts_run;
}

bool Scheduler::let_drafts_catch_up(size_t room) {
    for (const auto& task : active_) {
        if (task->draft() != nullptr && task->waits_for_draft())
            task->draft()->read_to(task->sequence().length());
    }
    return DraftSequence::run_batch(drafts(), DraftSequence::Work::reading, room);
}

std::vector<DraftSequence*> Scheduler::drafts() const {
    std::vector<DraftSequence*> all;
    for (const auto& task : active_) {
        if (task->draft() != nullptr) all.push_back(task->draft());
    }
    return all;
}

void Scheduler::trim_ram() {
    for (ModelContext* model_context : model_context_.with_draft()) {
        if (!model_context->tiers.needs_trimming()) continue;
        std::vector<kv::Page> in_use;
        const auto spare = [&](const Sequence& sequence) {
            in_use.append_range(sequence.table().full());
            in_use.append_range(sequence.table().window());
        };
        for (const auto& task : active_) {
            if (task->is_running()) spare(task->sequence());
            if (task->draft() != nullptr && task->draft()->sequence() != nullptr)
                spare(*task->draft()->sequence());
        }
        model_context->tiers.trim(in_use);
    }
}

void Scheduler::retire() {
    std::vector<std::shared_ptr<RequestState>> ended;
    for (const auto& task : active_) {
        if (task->stage() != Stage::ended && task->is_cancelled())
            task->interrupt(Error(ErrorKind::unavailable, "cancelled"));
        if (task->stage() != Stage::ended) continue;
        if (task->shows_in_slot()) slots_[task->slot()] = task->record();
        slots_[task->slot()].is_busy = false;
        ended.push_back(task);
    }
    std::erase_if(active_, [](const auto& task) { return task->stage() == Stage::ended; });

    // A conversation's next turn may go to another server, and this one may be gone by then.
    for (ModelContext* model_context : model_context_.with_draft()) {
        if (!ended.empty() && model_context->tiers.is_shared()) model_context->tiers.save_checkpoints();
    }
    trim_ram();
    publish();
    if (options_.logs_cache && !ended.empty()) {
        kv::KvPool& memory = model_context_.engine.memory();
        log::info("[cache] pages={} window_pages={} bytes={}{}", memory.full().pages_held(),
                  memory.window().pages_held(), memory.bytes_held(), model_context_.tiers.ram().describe());
    }
    for (const auto& task : ended) task->send_last_event();
}

void Scheduler::publish() {
    SchedulerStats& usage = model_context_.usage;
    usage.waiting = waiting_.size();
    usage.waiting_by_tenant.clear();
    for (const auto& task : waiting_) ++usage.waiting_by_tenant[task->request().tenant];
    usage.active = active_.size();
    usage.context_used = context_used();
    usage.page_bytes = usage.ram_bytes = 0;
    for (ModelContext* model_context : model_context_.with_draft()) {
        usage.page_bytes += model_context->engine.memory().bytes_held();
        usage.ram_bytes += model_context->tiers.ram().bytes();
    }
    hooks_.publish(usage, slots_);
}

void Scheduler::interrupt_all(const Error& error) {
    slot_actions_.clear();
    for (const auto& task : std::exchange(waiting_, {})) {
        task->interrupt(error);
        task->send_last_event();
    }
    for (const auto& task : active_) {
        if (task->stage() != Stage::ended) task->interrupt(error);
    }
    retire();
}

}  // namespace reprise::scheduler
