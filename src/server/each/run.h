#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "server/each/job.h"

namespace reprise::server {

/// Works through a job with several requests open at once, so that the scheduler batches them, and hands out
/// the answers in the order of the documents. Destroying it cancels what is open.
class EachRun {
public:
    /// `job` must outlive this.
    EachRun(const EachJob& job, size_t parallel);
    EachRun(const EachRun&) = delete;
    EachRun& operator=(const EachRun&) = delete;
    ~EachRun() { stop_.request_stop(); }

    /// Counts of answers.
    struct Progress {
        size_t total = 0;
        size_t done = 0;
        size_t resumed = 0;  ///< Those of `done` that an earlier run had saved.

        bool operator==(const Progress&) const = default;
    };

    [[nodiscard]] Progress progress() const;

    /// The next document's answers, or nothing if they are not all there within `timeout`. Throws the failure
    /// that has ended the run, once the rows before it are out.
    std::optional<std::vector<EachAnswer>> next_row(std::chrono::milliseconds timeout);

private:
    struct Row {
        std::vector<EachAnswer> answers;
        size_t done = 0;
    };

    void work();

    const EachJob& job_;
    std::stop_source stop_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    Progress progress_;
    size_t started_ = 0;          ///< Answers are numbered document by document.
    std::map<size_t, Row> rows_;  ///< By document, from its first answer until it is handed out.
    size_t next_row_ = 0;
    std::exception_ptr failure_;

    std::vector<std::jthread> workers_;  ///< Last, so that they end before what they use.
};

}  // namespace reprise::server
