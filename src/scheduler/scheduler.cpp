#include "scheduler/scheduler.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <utility>

namespace reprise::scheduler {
namespace {

/// After this long without a request, the checkpoints that were put off go to disk.
constexpr std::chrono::seconds kIdleTime{5};

/// Fewer tokens than this in a batch waste too much on reading the weights.
constexpr size_t kSizeableBatch = 32;

Error shutting_down() {
    return {Fault::unavailable, "the server is shutting down: send the request again"};
}

/// Runs a step of one task, so that its failure is that task's alone.
template <class Step>
void guarded(Task& task, const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        task.fail(Error(Fault::internal, error.what()));
    }
}

}  // namespace

Scheduler::Scheduler(engine::Engine& engine, store::Archive* archive, const Options& options)
    : tiers_(engine.memory().shape(), options.ram_bytes,
             {.checkpoints_on_path = options.checkpoints.most_on_path, .pins = options.checkpoints.most_pins},
             archive),
      shared_{.engine = engine, .tiers = tiers_, .checkpoints = options.checkpoints},
      properties_{.engine = engine.traits().name,
                  .context = engine.traits().context,
                  .slots = engine.traits().slots,
                  .exact = engine.traits().exact,
                  .checkpoint_step = checkpoint_step(engine, options.checkpoints)},
      thread_([this] { loop(); }) {}

Scheduler::~Scheduler() {
    stop();
}

Job Scheduler::submit(Request request) {
    const engine::Traits& traits = shared_.engine.traits();
    if (request.prompt.empty()) throw Error(Fault::invalid, "the prompt is empty: send at least one token");
    if (request.prompt.size() >= traits.context) throw ContextOverflow(request.prompt.size(), traits.context);
    for (const Token token : request.prompt) {
        if (token >= 0 && std::cmp_less(token, traits.vocabulary)) continue;
        throw Error(Fault::invalid, std::format("the prompt has the token {}, but the model's are 0 to {}",
                                                token, traits.vocabulary - 1));
    }
    auto channel = std::make_shared<Channel>();
    const bool is_posted = inbox_->post([this, request = std::move(request), channel]() mutable {
        waiting_.push_back(std::make_unique<Task>(shared_, std::move(request), channel));
    });
    if (!is_posted) throw shutting_down();
    return Job(channel);
}

void Scheduler::forget_document(const std::string& tenant, const std::string& id) {
    inbox_->post([this, tenant, id] { tiers_.forget_document(tenant, id); });
}

void Scheduler::stop() {
    std::call_once(stopped_, [&] {
        {
            const std::scoped_lock lock(inbox_->mutex);
            inbox_->is_closed = true;
        }
        inbox_->arrived.notify_one();
        thread_.join();
    });
}

bool Scheduler::Inbox::post(std::move_only_function<void()> letter) {
    const std::scoped_lock lock(mutex);
    if (is_closed) return false;
    letters.push_back(std::move(letter));
    arrived.notify_one();
    return true;
}

void Scheduler::loop() {
    while (read_inbox()) {
        run_batch();
        retire();
        admit();
    }
    for (const auto& task : waiting_) task->interrupt(shutting_down());
    for (const auto& task : active_) {
        if (!task->has_ended()) task->interrupt(shutting_down());
    }
}

/// Waits if there is nothing to compute. False once the inbox is closed.
bool Scheduler::read_inbox() {
    std::unique_lock lock(inbox_->mutex);
    const auto has_news = [&] { return !inbox_->letters.empty() || inbox_->is_closed; };
    if (std::ranges::none_of(active_, &Task::is_running) &&
        !inbox_->arrived.wait_for(lock, kIdleTime, has_news)) {
        lock.unlock();
        tiers_.save_checkpoints();
        lock.lock();
        inbox_->arrived.wait(lock, has_news);
    }
    auto letters = std::exchange(inbox_->letters, {});
    const bool is_open = !inbox_->is_closed;
    lock.unlock();
    for (auto& letter : letters) letter();
    return is_open;
}

void Scheduler::admit() {
    std::erase_if(waiting_, [](const auto& task) { return task->is_cancelled(); });
    while (!waiting_.empty() && active_.size() < properties_.slots) {
        size_t claimed = waiting_.front()->claim();
        for (const auto& task : active_) claimed += task->claim();
        if (claimed > properties_.context) return;
        size_t slot = 0;
        while (std::ranges::contains(active_, slot, &Task::slot)) ++slot;
        Task& task = *active_.emplace_back(std::move(waiting_.front()));
        waiting_.pop_front();
        // The task stays active until this letter has been read, even if it is cancelled meanwhile.
        task.admit(slot, [inbox = inbox_, &task](Resumption resumption) {
            inbox->post([&task, resumption = std::move(resumption)]() mutable {
                guarded(task, [&] { task.start(std::move(resumption)); });
            });
        });
    }
}

/// A batch cannot be interrupted, so it is sized by time: for cancelling, and for the streams beside it.
size_t Scheduler::reading_room(bool others_generate) const {
    if (seconds_per_token_ == 0) return 2 * kSizeableBatch;
    return std::max(kSizeableBatch, static_cast<size_t>((others_generate ? 0.25 : 1.0) / seconds_per_token_));
}

void Scheduler::run_batch() {
    std::vector<Task*> tasks;
    std::vector<engine::Run> runs;
    const size_t batch = shared_.engine.traits().batch;
    size_t tokens = 0;
    const auto fill = [&](bool reading, size_t limit) {
        for (const auto& task : active_) {
            if (tokens >= limit || !task->is_running() || task->is_cancelled() ||
                task->is_reading() != reading)
                continue;
            tasks.push_back(task.get());
            tokens += runs.emplace_back(task->next_run(limit - tokens)).tokens.size();
            if (!runs.back().wants_logits) return;  // The oldest prompt is finished first.
        }
    };
    fill(false, batch);
    fill(true, std::min(batch, tokens + reading_room(tokens > 0)));
    if (runs.empty()) return;

    const auto start = std::chrono::steady_clock::now();
    std::vector<engine::Outcome> outcomes;
    try {
        outcomes = shared_.engine.decode(runs);
    } catch (const std::exception& error) {
        for (const auto& task : active_) {
            if (task->is_running()) task->fail(Error(Fault::internal, error.what()));
        }
        return;
    }
    if (tokens >= std::min(batch, kSizeableBatch / 2)) {
        seconds_per_token_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
                             static_cast<double>(tokens);
    }
    for (size_t i = 0; i < tasks.size(); ++i) guarded(*tasks[i], [&] { tasks[i]->advance(outcomes[i]); });
}

void Scheduler::retire() {
    for (const auto& task : active_) {
        if (task->is_running() && task->is_cancelled())
            task->interrupt(Error(Fault::unavailable, "cancelled"));
    }
    std::erase_if(active_, [](const auto& task) { return task->has_ended(); });
    if (!tiers_.needs_trimming()) return;
    std::vector<pages::Page> in_use;
    for (const auto& task : active_) task->add_pages_in_use(in_use);
    tiers_.trim(in_use);
}

}  // namespace reprise::scheduler
