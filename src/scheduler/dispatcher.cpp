#include "scheduler/dispatcher.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/log.h"

namespace reprise::scheduler {
namespace {

using pages::kPageTokens;
using Stage = Task::Stage;

/// Fewer tokens than this in a batch waste too much on reading the weights.
constexpr size_t kSizeableBatch = 32;

/// A request waits for another to compute their common tokens only if that saves it this many.
constexpr size_t kWorthFollowing = 16;

/// A request is admitted with room for this much of its answer, so that it is not preempted at once.
constexpr size_t kHeadroom = 64;

/// Runs a step of one task, so that its failure is that task's alone.
template <class Step>
void guarded(Task& task, const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        task.fail(Error(Fault::internal, error.what()));
    }
}

size_t tokens_in_same_pages(const Sequence& a, const Sequence& b) {
    const auto pages = a.table().full().first(std::min(a.length(), b.length()) / kPageTokens);
    if (pages.empty() || !pages.front()) return 0;
    return kPageTokens *
           static_cast<size_t>(std::ranges::mismatch(pages, b.table().full()).in1 - pages.begin());
}

}  // namespace

Dispatcher::Dispatcher(engine::Engine& engine, store::Archive* archive, const Options& options, Hooks hooks)
    : options_(options),
      hooks_(std::move(hooks)),
      workplace_{.engine = engine,
                 .tiers = {engine.memory().shape(),
                           options.ram_bytes,
                           {.checkpoints_on_path = options.checkpoints.most_on_path,
                            .pins = options.checkpoints.most_pins},
                           archive},
                 .adapters = {engine.traits().adapters, options.applies_adapters},
                 .checkpoints = options.checkpoints,
                 .now = hooks_.now,
                 .image_encoder = hooks_.image_encoder},
      slots_(engine.traits().slots) {
    publish();
}

void Dispatcher::enqueue(std::shared_ptr<Task> task) {
    waiting_.push_back(std::move(task));
}

void Dispatcher::when_idle(size_t slot, std::move_only_function<void(std::vector<Slot>&)> action) {
    slot_actions_.emplace_back(slot, std::move(action));
}

bool Dispatcher::step() {
    admit();
    make_room();
    for (const auto& task : active_) guarded(*task, [&] { start(task); });
    make_room();
    publish();
    const uint64_t batches = workplace_.usage.batches;
    const size_t active = active_.size();
    run_batch();
    retire();
    return workplace_.usage.batches != batches || active_.size() != active ||
           std::ranges::contains(active_, Stage::needs_search, &Task::stage);
}

void Dispatcher::admit() {
    std::erase_if(slot_actions_, [&](auto& entry) {
        if (slots_[entry.first].is_busy) return false;
        entry.second(slots_);
        return true;
    });
    std::erase_if(waiting_, [](const auto& task) { return task->is_cancelled(); });
    for (auto next = waiting_.begin(); next != waiting_.end() && active_.size() < slots_.size();) {
        Task& task = **next;
        const auto lowest_idle =
            static_cast<size_t>(std::ranges::find(slots_, false, &Slot::is_busy) - slots_.begin());
        const size_t slot = task.request().slot.value_or(lowest_idle);
        if (slots_[slot].is_busy) {
            ++next;  // It waits for that slot alone, and is the first to get it.
            continue;
        }
        const size_t needed = context_used() + claim(task) + std::min(kHeadroom, task.tokens_to_generate());
        if (!active_.empty() && needed > workplace_.engine.traits().context) return;
        task.admit(slot);
        if (task.shows_in_slot()) slots_[slot] = task.record();
        slots_[slot].is_busy = true;
        active_.push_back(std::move(*next));
        next = waiting_.erase(next);
    }
}

/// A task's tokens, less those that it shares with an older one. Until it runs, that is a forecast.
size_t Dispatcher::claim(const Task& task) const {
    size_t shared = 0;
    for (const auto& older : active_) {
        if (older.get() == &task || !workplace_.engine.traits().shares_pages) break;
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

size_t Dispatcher::context_used() const {
    size_t used = 0;
    for (const auto& task : active_) used += claim(*task);
    return used;
}

void Dispatcher::make_room() {
    while (context_used() > workplace_.engine.traits().context) {
        const auto youngest = std::ranges::find_last_if(active_, [](const auto& task) {
                                  return task->stage() != Stage::ended;
                              }).begin();
        (*youngest)->preempt();
        ++workplace_.usage.preemptions;
        slots_[(*youngest)->slot()].is_busy = false;
        waiting_.push_front(std::move(*youngest));
        active_.erase(youngest);
    }
}

/// Takes a task a stage towards running. It starts from whichever is longest: what the cache has, or what
/// another task has or will have.
void Dispatcher::start(const std::shared_ptr<Task>& task) {
    if (task->stage() == Stage::needs_search) {
        task->search([post = hooks_.post, weak = std::weak_ptr(task)](Task::Letter letter) {
            post([weak, letter = std::move(letter)]() mutable {
                if (const std::shared_ptr<Task> addressee = weak.lock()) letter(*addressee);
            });
        });
    }
    if (task->is_running()) task->sequence().images().check();
    if (task->stage() != Stage::found) return;

    Task* leader = nullptr;
    size_t fork = 0;
    bool is_older = true;
    for (const auto& other : active_) {
        is_older = is_older && other != task;
        // Only older tasks are waited for before they run, so no two wait for each other.
        if (other == task || other->stage() == Stage::ended || (!other->is_running() && !is_older)) continue;
        const size_t common = task->common_with(*other);
        const size_t reached = other->is_running() ? other->sequence().length() : 0;
        if (reached > common && workplace_.needs_checkpoints()) continue;
        // Whole pages that are there already are taken even for no gain, so that they are held once.
        const bool is_worthwhile =
            common >= task->found_length() + kWorthFollowing ||
            (reached >= common && common >= std::max(task->found_length(), kPageTokens) &&
             !workplace_.needs_checkpoints());
        if (is_worthwhile && common > fork) {
            leader = other.get();
            fork = common;
        }
    }
    if (leader == nullptr) {
        task->start();
    } else if (leader->is_running() && leader->sequence().length() >= fork) {
        task->start_from(*leader, fork);
    } else {
        task->follow();
        if (leader->is_running() && workplace_.needs_checkpoints()) leader->sequence().pause_at(fork);
    }
}

/// A batch cannot be interrupted, so it is sized by time: for cancelling, and for the streams beside it.
size_t Dispatcher::reading_room(bool others_generate) const {
    if (others_generate && !options_.continuous_batching) return 0;
    if (seconds_per_token_ == 0) return 2 * kSizeableBatch;
    return std::max(kSizeableBatch, static_cast<size_t>((others_generate ? 0.25 : 1.0) / seconds_per_token_));
}

/// The tasks that may join the next batch: those under the adapters whose turn it is.
std::vector<Task*> Dispatcher::take_turn(bool reads_prompts) {
    std::vector<Task*> ready;
    std::vector<AdapterSet> sets;
    for (const auto& task : active_) {
        if (!task->is_running() || task->is_cancelled() || !(reads_prompts || task->is_generating()))
            continue;
        if (task->sequence().images().is_starved()) continue;
        ready.push_back(task.get());
        sets.push_back(task->scope().adapters);
    }
    if (ready.empty()) return ready;
    const AdapterSet& set = turns_.next(sets, hooks_.now());
    std::erase_if(ready, [&](const Task* task) { return task->scope().adapters != set; });
    return ready;
}

void Dispatcher::run_batch() {
    const size_t room = reading_room(std::ranges::any_of(active_, &Task::is_generating));
    const std::vector<Task*> ready = take_turn(room > 0);
    std::vector<Task*> tasks;
    std::vector<engine::Run> runs;
    const size_t batch = workplace_.engine.traits().batch;
    size_t tokens = 0;
    const auto fill = [&](bool generating, size_t limit) {
        for (Task* task : ready) {
            if (tokens >= limit || task->is_generating() != generating) continue;
            tasks.push_back(task);
            tokens += runs.emplace_back(task->next_run(limit - tokens)).tokens.size();
            if (!runs.back().wants_logits) return;  // The oldest prompt is finished first.
        }
    };
    fill(true, batch);
    fill(false, std::min(batch, tokens + room));
    if (runs.empty()) return;

    ++workplace_.usage.batches;
    workplace_.usage.batch_runs += runs.size();
    const Time start = hooks_.now();
    std::vector<engine::Outcome> outcomes;
    try {
        workplace_.engine.use_adapters(tasks.front()->scope().adapters);
        outcomes = workplace_.engine.decode(runs);
    } catch (const std::exception& error) {
        for (const auto& task : active_) {
            if (task->is_running()) task->fail(Error(Fault::internal, error.what()));
        }
        return;
    }
    if (tokens >= std::min(batch, kSizeableBatch / 2))
        seconds_per_token_ = workplace_.seconds_since(start) / static_cast<double>(tokens);
    for (size_t i = 0; i < tasks.size(); ++i) guarded(*tasks[i], [&] { tasks[i]->advance(outcomes[i]); });
}

void Dispatcher::retire() {
    std::vector<std::shared_ptr<Task>> ended;
    for (const auto& task : active_) {
        if (task->stage() != Stage::ended && task->is_cancelled())
            task->interrupt(Error(Fault::unavailable, "cancelled"));
        if (task->stage() != Stage::ended) continue;
        if (task->shows_in_slot()) slots_[task->slot()] = task->record();
        slots_[task->slot()].is_busy = false;
        ended.push_back(task);
    }
    std::erase_if(active_, [](const auto& task) { return task->stage() == Stage::ended; });

    if (workplace_.tiers.needs_trimming()) {
        std::vector<pages::Page> in_use;
        for (const auto& task : active_) {
            if (!task->is_running()) continue;
            in_use.append_range(task->sequence().table().full());
            in_use.append_range(task->sequence().table().window());
        }
        workplace_.tiers.trim(in_use);
    }
    publish();
    if (options_.logs_cache && !ended.empty()) {
        pages::Memory& memory = workplace_.engine.memory();
        log::info("[cache] pages={} window_pages={} bytes={}{}", memory.full().pages_held(),
                  memory.window().pages_held(), memory.bytes_held(), workplace_.tiers.ram().describe());
    }
    for (const auto& task : ended) task->send_last_event();
}

void Dispatcher::publish() {
    Usage& usage = workplace_.usage;
    usage.waiting = waiting_.size();
    usage.active = active_.size();
    usage.context_used = context_used();
    usage.page_bytes = workplace_.engine.memory().bytes_held();
    usage.ram_bytes = workplace_.tiers.ram().bytes();
    hooks_.publish(usage, slots_);
}

void Dispatcher::interrupt_all(const Error& error) {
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
