#include "cache/disk/write_queue.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace reprise::disk {
namespace {

/// A full queue still accepts snapshots without keeping their state alive, until it has this many items, or
/// their token lists have grown it to this size.
constexpr size_t kMaxWaiting = 256;
constexpr uint64_t kOverloadBytes = WriteQueue::kBytes + WriteQueue::kBytes / 4;

WeakSnapshot weaken(const Key& root, const kv::Snapshot& snapshot, size_t first_unsaved) {
    WeakSnapshot weak{.root = root,
                      .scope = snapshot.scope,
                      .tokens = snapshot.tokens,
                      .first_unsaved = first_unsaved,
                      .pages = {std::from_range, snapshot.pages},
                      .documents = snapshot.documents};
    for (const auto& [checkpoint, priority] : snapshot.checkpoints)
        weak.checkpoints.push_back({checkpoint->position, checkpoint, priority});
    return weak;
}

bool could_lengthen(const WeakSnapshot& queued, const PrefixQuery& search) {
    if (queued.scope != search.scope) return false;
    const size_t common = std::min(common_prefix(queued.tokens, search.tokens), search.limit);
    return common > search.held || std::ranges::any_of(queued.checkpoints, [&](const auto& checkpoint) {
               return checkpoint.position > search.start.length && checkpoint.position <= common;
           });
}

}  // namespace

WriteQueue::WriteQueue(kv::KvSpec shape, std::function<void(const WeakSnapshot&)> save,
                       std::function<void()> on_done, Threading threading)
    : shape_(std::move(shape)), save_(std::move(save)), on_done_(std::move(on_done)), threading_(threading) {
    if (threading == Threading::background)
        thread_ = std::jthread([this](const std::stop_token& stop) { loop(stop); });
}

WriteQueue::~WriteQueue() {
    while (threading_ == Threading::manual && run_next()) continue;
}

void WriteQueue::save(const Key& root, const kv::Snapshot& snapshot, size_t first_unsaved) {
    std::unique_lock lock(mutex_);
    const uint64_t queued = bytes_;
    if (queued >= kBytes && (queue_.size() >= kMaxWaiting || queued >= kOverloadBytes + largest_)) return;
    lock.unlock();

    Item item{.snapshot = weaken(root, snapshot, first_unsaved),
              .bytes = sizeof(Item) + std::span(snapshot.tokens).size_bytes() +
                       std::span(snapshot.pages).size_bytes()};
    const auto keep = [&](std::shared_ptr<const void> state, uint64_t bytes) {
        if (queued + item.bytes >= kBytes) return;
        item.kept.push_back(std::move(state));
        item.bytes += bytes;
    };
    for (size_t page = first_unsaved / kv::kPageTokens;
         first_unsaved < snapshot.tokens.size() && page < snapshot.pages.size(); ++page) {
        keep(snapshot.pages[page], shape_.full.page_bytes());
    }
    for (const auto& [checkpoint, priority] : snapshot.checkpoints)
        keep(checkpoint, checkpoint->window.size() * shape_.window.page_bytes() + checkpoint->opaque.size());
    push(std::move(item));
}

void WriteQueue::run(std::function<void()> callback) {
    push({.callback = std::move(callback)});
}

void WriteQueue::push(Item item) {
    const std::scoped_lock lock(mutex_);
    bytes_ += item.bytes;
    largest_ = queue_.empty() ? item.bytes : std::max(largest_, item.bytes);
    queue_.push_back(std::move(item));
    changed_.notify_all();
}

void WriteQueue::cancel(const std::function<bool(const WeakSnapshot&)>& unwanted) {
    const std::scoped_lock lock(mutex_);
    for (Item& item : queue_) {
        if (item.has_begun || !item.snapshot || !unwanted(*item.snapshot)) continue;
        bytes_ -= item.bytes;
        item = {};  // It keeps its position, because tickets count positions.
    }
}

uint64_t WriteQueue::ticket_for(const PrefixQuery& search) const {
    const std::scoped_lock lock(mutex_);
    for (size_t count = queue_.size(); count > 0; --count) {
        const std::optional<WeakSnapshot>& queued = queue_[count - 1].snapshot;
        if (queued && could_lengthen(*queued, search)) return done_ + count;
    }
    return 0;
}

uint64_t WriteQueue::ticket_for_all() const {
    const std::scoped_lock lock(mutex_);
    return done_ + queue_.size();
}

bool WriteQueue::is_done(uint64_t ticket) const {
    const std::scoped_lock lock(mutex_);
    return done_ >= ticket;
}

void WriteQueue::wait(uint64_t ticket, std::optional<std::chrono::steady_clock::time_point> deadline) {
    while (threading_ == Threading::manual && !is_done(ticket)) run_next();
    std::unique_lock lock(mutex_);
    const auto is_reached = [&] { return done_ >= ticket; };
    if (deadline) {
        changed_.wait_until(lock, *deadline, is_reached);
    } else {
        changed_.wait(lock, is_reached);
    }
}

bool WriteQueue::run_next() {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) return false;
    Item& item = queue_.front();
    item.has_begun = true;
    lock.unlock();
    if (item.snapshot) save_(*item.snapshot);
    if (item.callback) item.callback();
    lock.lock();
    bytes_ -= item.bytes;
    auto kept = std::move(item.kept);
    queue_.pop_front();
    ++done_;
    lock.unlock();
    kept.clear();
    changed_.notify_all();
    on_done_();
    return true;
}

void WriteQueue::loop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
        lock.unlock();
        run_next();
        lock.lock();
    }
}

}  // namespace reprise::disk
