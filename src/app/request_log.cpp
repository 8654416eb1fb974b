#include "app/request_log.h"

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "app/request_log_db.h"
#include "base/log.h"
#include "base/os/file.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;

/// Requests that come within this time are written together.
constexpr std::chrono::milliseconds kWriteDelay{500};

/// While the disk stalls, records beyond this many are dropped.
constexpr size_t kMaxQueued = 4096;

using Work = std::function<void(RequestLogDb&)>;

}  // namespace

class RequestLog::Impl {
public:
    Impl(const fs::path& folder, bool persists)
        : path_(folder / "history.db"),
          persists_(persists),
          writer_([this](const std::stop_token& stop) { write_loop(stop); }) {}

    void queue(std::string tenant, RequestRecord record) {
        const std::scoped_lock lock(queue_mutex_);
        if (queued_.size() >= kMaxQueued) return;
        if (const auto erased = erased_at_.find(tenant);
            erased != erased_at_.end() && record.arrival <= erased->second)
            record.difference.reset();
        queued_.emplace_back(std::move(tenant), std::move(record));
        if (queued_.size() == 1) arrived_.notify_one();
    }

    /// Requests that are still running may quote the text that is being erased, so their diffs are dropped
    /// too.
    void drop_diffs_of_running_requests(const std::string& tenant) {
        const std::scoped_lock lock(queue_mutex_);
        erased_at_[tenant] = std::chrono::system_clock::now();
    }

    void read(const Work& work) {
        const std::scoped_lock lock(tables_mutex_);
        flush();
        if (!persists_ || is_file_failing_ || !on_file(work, /*creates=*/false)) work(memory_);
    }

    void erase(const Work& work) {
        const std::scoped_lock lock(tables_mutex_);
        flush();
        std::ignore = on_file(work, /*creates=*/false);
        work(memory_);
    }

private:
    void write_loop(const std::stop_token& stop) {
        std::unique_lock lock(queue_mutex_);
        while (arrived_.wait(lock, stop, [&] { return !queued_.empty(); })) {
            arrived_.wait_for(lock, stop, kWriteDelay, [] { return false; });
            lock.unlock();
            {
                const std::scoped_lock writing(tables_mutex_);
                flush();
            }
            lock.lock();
        }
    }

    void flush() {
        std::unique_lock lock(queue_mutex_);
        const auto records = std::exchange(queued_, {});
        lock.unlock();
        if (records.empty()) return;
        const auto add = [&](RequestLogDb& tables) { tables.add(records); };
        is_file_failing_ = persists_ && !on_file(add, /*creates=*/true);
        try {
            if (!persists_ || is_file_failing_) add(memory_);
        } catch (const std::exception& failure) {
            log::debug("requests went unnoted: {}", failure.what());
        }
    }

    /// The file is opened each time, as another process may have replaced it. One that fails is removed: it
    /// is worth little, and may hold text that was to be erased.
    [[nodiscard]] bool on_file(const Work& work, bool creates) const {
        std::error_code ignored;
        for (int attempt = 0; attempt < 2 && (creates || fs::exists(path_, ignored)); ++attempt) {
            try {
                make_private_directory(path_.parent_path().parent_path());
                make_private_directory(path_.parent_path());
                RequestLogDb tables(path_);
                work(tables);
                return true;
            } catch (const std::exception& failure) {
                log::debug("the history of requests starts again: {}", failure.what());
                fs::remove(path_, ignored);
            }
        }
        return false;
    }

    fs::path path_;
    bool persists_;

    std::mutex tables_mutex_;  ///< Taken before `queue_mutex_`.
    RequestLogDb memory_{sqlite::kInMemory};
    bool is_file_failing_ = false;

    std::mutex queue_mutex_;
    std::condition_variable_any arrived_;
    std::vector<std::pair<std::string, RequestRecord>> queued_;
    std::map<std::string, std::chrono::system_clock::time_point> erased_at_;

    std::jthread writer_;
};

RequestLog::RequestLog(const fs::path& folder, bool persists)
    : impl_(std::make_unique<Impl>(folder, persists)) {}

RequestLog::~RequestLog() = default;

void RequestLog::add(std::string tenant, RequestRecord record) {
    impl_->queue(std::move(tenant), std::move(record));
}

std::vector<RequestRecord> RequestLog::records(const std::string& tenant) {
    std::vector<RequestRecord> found;
    impl_->read([&](RequestLogDb& tables) { found = tables.records(tenant); });
    return found;
}

std::vector<MinuteTotals> RequestLog::minutes(const std::string& tenant) {
    std::vector<MinuteTotals> found;
    impl_->read([&](RequestLogDb& tables) { found = tables.minutes(tenant); });
    return found;
}

std::optional<double> RequestLog::prefill_ms_per_token(const std::string& tenant, const std::string& model) {
    std::optional<double> found;
    impl_->read([&](RequestLogDb& tables) { found = tables.prefill_ms_per_token(tenant, model); });
    return found;
}

void RequestLog::forget_texts(const std::string& tenant) {
    impl_->drop_diffs_of_running_requests(tenant);
    impl_->erase([&](RequestLogDb& tables) { tables.forget_texts(tenant); });
}

void RequestLog::clear(const std::optional<std::string>& tenant) {
    impl_->erase([&](RequestLogDb& tables) { tables.clear(tenant); });
}

}  // namespace reprise::app
