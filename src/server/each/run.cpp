#include "server/each/run.h"

#include <algorithm>
#include <utility>

namespace reprise::server {

EachRun::EachRun(const EachJob& job, size_t parallel)
    : job_(job), progress_{.total = job.documents().size() * job.questions().size()} {
    const size_t count = std::min(parallel, progress_.total);
    try {
        while (workers_.size() < count) workers_.emplace_back([this] { work(); });
    } catch (...) {
        stop_.request_stop();  // Or joining those that have started would wait for the whole job.
        throw;
    }
}

EachRun::Progress EachRun::progress() const {
    const std::scoped_lock lock(mutex_);
    return progress_;
}

std::optional<std::vector<EachAnswer>> EachRun::next_row(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    const auto is_whole = [&] { return rows_[next_row_].done == job_.questions().size(); };
    changed_.wait_for(lock, timeout, [&] { return is_whole() || failure_ != nullptr; });
    if (is_whole()) return std::move(rows_.extract(next_row_++).mapped().answers);
    if (failure_ != nullptr) std::rethrow_exception(failure_);
    return std::nullopt;
}

void EachRun::work() try {
    const size_t questions = job_.questions().size();
    std::unique_lock lock(mutex_);
    while (started_ < progress_.total && !stop_.stop_requested()) {
        const size_t number = started_++;
        lock.unlock();
        EachAnswer answer = job_.answer(number / questions, number % questions, stop_.get_token());
        lock.lock();
        ++progress_.done;
        if (answer.is_resumed) ++progress_.resumed;
        Row& row = rows_[number / questions];
        row.answers.resize(questions);
        row.answers[number % questions] = std::move(answer);
        ++row.done;
        changed_.notify_one();
    }
} catch (...) {
    const std::scoped_lock lock(mutex_);
    if (failure_ == nullptr) failure_ = std::current_exception();
    stop_.request_stop();
    changed_.notify_one();
}

}  // namespace reprise::server
