#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "store/reader.h"
#include "store/writer.h"

namespace reprise::store {

/// The disk tier of one model. Its calls only queue work for a reading and a writing thread, so any thread
/// may make them and none waits for the disk. A failing disk costs reuse and nothing else.
class Archive {
public:
    /// What the write queue may keep alive by itself. It may overshoot by one page or checkpoint.
    static constexpr uint64_t kQueueBytes = uint64_t{64} << 20U;

    /// Keys start from `model`, which must stand for the weights and all else that shapes the state.
    /// Brings the folder within its budget before it returns.
    Archive(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
            pages::Memory& memory);
    Archive(const Archive&) = delete;
    Archive& operator=(const Archive&) = delete;

    /// Finishes the queued writes.
    ~Archive();

    /// Calls `done` on the reading thread. The search sees everything that was saved before it.
    void search(Search search, std::function<void(Found)> done);

    /// Queues what the disk lacks of `snapshot`. The queue keeps alive its checkpoints and its pages from
    /// token `fresh` on, as far as it has room. The rest is written only if something else still holds it.
    void save(const pages::Snapshot& snapshot, size_t fresh);

    /// Queues the removal of a sequence. See Writer::remove_sequence.
    void erase(const Scope& scope, Tokens tokens, size_t kept);

    void forget_document(std::string tenant, std::string id);

    /// See resumable_prefix(). Unlike the calls above, it waits for the writes that were queued before it.
    size_t resumable(const Scope& scope, TokenSpan tokens);

    /// Returns when the writes that were queued before it are done.
    void flush();

    /// What the folder took from its budget after this process last wrote to it.
    [[nodiscard]] uint64_t bytes() const { return bytes_; }
    [[nodiscard]] uint64_t budget() const { return limits_.bytes; }

private:
    struct Write {
        std::function<void(Index&, const Write&)> action;
        WeakSnapshot snapshot;
        std::vector<std::shared_ptr<const void>> kept;
        uint64_t bytes = 0;
    };
    struct Read {
        Search search;
        std::function<void(Found)> done;
        uint64_t after = 0;  ///< The writes that must be done first.
    };

    [[nodiscard]] Key root_of(const Scope& scope) const;
    void queue(Write write);
    void write_loop(const std::stop_token& stop);
    void read_loop(const std::stop_token& stop);

    DiskLimits limits_;
    pages::Memory& memory_;
    Folder read_folder_;
    Folder write_folder_;
    Key model_;
    std::atomic<uint64_t> bytes_ = 0;

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Read> reads_;
    std::deque<Write> writes_;  ///< The first may be under way.
    uint64_t writes_done_ = 0;
    uint64_t queued_bytes_ = 0;

    std::jthread writer_;
    std::jthread reader_;  ///< Ends first, as it queues writes.
};

}  // namespace reprise::store
