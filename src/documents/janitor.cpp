#include "documents/janitor.h"

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "core/log.h"
#include "store/upkeep.h"

namespace reprise::documents {
namespace {

constexpr std::chrono::seconds kTick{1};

/// By then every server has heard of a retirement, and its last uploads have landed.
constexpr std::chrono::seconds kSecondPass{5};

/// A process may have been killed between a change and the purge, so a server begins by repeating this many.
constexpr int64_t kRepeated = 64;

constexpr size_t kMostChores = 4096;
constexpr int kMostDoublings = 6;

}  // namespace

Janitor::Janitor(Shelf& shelf, Replica* replica, std::filesystem::path cache)
    : shelf_(shelf), replica_(replica), cache_(std::move(cache)), serial_(shelf.last_serial()) {}

void Janitor::listen(Listener listener) {
    const std::scoped_lock lock(mutex_);
    listener_ = std::move(listener);
    if (!listener_ || thread_.joinable()) return;
    int64_t earlier = serial_ - kRepeated;
    for (Retirement& retirement : shelf_.retirements_after(earlier))
        chores_.push_back({std::move(retirement)});
    thread_ = std::jthread([this](const std::stop_token& stop) { loop(stop); });
}

void Janitor::after(const Subject& subject, const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    carry_out_news(nullptr);
    change();
    carry_out_news(&subject);
}

void Janitor::catch_up() {
    const std::scoped_lock lock(mutex_);
    carry_out_news(nullptr);
}

void Janitor::carry_out_news(const Subject* own) {
    for (Retirement& retirement : shelf_.retirements_after(serial_)) {
        const bool is_own = own != nullptr && own->name == retirement.name;
        if (is_own) retirement.successor.assign_range(own->successor);
        if (listener_) listener_(retirement);
        const bool is_off_the_disk = store::forget(cache_, retirement);
        if (replica_ != nullptr && is_own) replica_->purge(retirement);
        if (is_off_the_disk && replica_ == nullptr) continue;
        retirement.successor = {};
        if (chores_.size() == kMostChores) chores_.pop_front();
        chores_.push_back({.retirement = std::move(retirement), .due = Clock::now() + kSecondPass});
    }
}

void Janitor::do_chores(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    for (size_t count = chores_.size(); count > 0 && !chores_.empty() && !stop.stop_requested(); --count) {
        Chore chore = std::move(chores_.front());
        chores_.pop_front();
        if (chore.due <= Clock::now()) {
            lock.unlock();
            const bool is_off_the_disk = store::forget(cache_, chore.retirement);
            const bool is_done =
                (replica_ == nullptr || replica_->purge(chore.retirement, stop)) && is_off_the_disk;
            lock.lock();
            if (is_done) continue;
            chore.due = Clock::now() + kTick * (1 << std::min(chore.tries++, kMostDoublings));
        }
        chores_.push_back(std::move(chore));
    }
}

void Janitor::loop(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock sleeping(mutex);
    std::condition_variable_any never;
    for (; !stop.stop_requested(); never.wait_for(sleeping, stop, kTick, [] { return false; })) {
        try {
            catch_up();
            if (replica_ != nullptr) {
                replica_->tend(stop);
                catch_up();
            }
            do_chores(stop);
        } catch (const std::exception& failure) {
            log::debug("deleted documents were not seen to: {}", failure.what());
        }
    }
}

}  // namespace reprise::documents
