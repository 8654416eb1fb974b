#include "store/archive.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace reprise::store {
namespace {

/// A full queue still takes this many writes that keep nothing alive. After that it drops them.
constexpr size_t kMostWrites = 256;

/// Faulting memory in takes as long as reading state into it, so some is made ready for the first restore.
constexpr uint64_t kFirstRestoreBytes = uint64_t{48} << 20U;

}  // namespace

Archive::Archive(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
                 pages::Memory& memory)
    : limits_(limits), memory_(memory), read_folder_(folder), write_folder_(folder), model_(model) {
    write_folder_.attempt([&](Index& index) {
        Writer(write_folder_, index, limits_).shrink();
        bytes_ = index.charged_bytes();
    });
    read_folder_.attempt([](Index& /*index*/) {});  // Opens it before a request has to wait for that.
    memory.full().prepare(std::min<uint64_t>(bytes_, kFirstRestoreBytes));
    writer_ = std::jthread([this](const std::stop_token& stop) { write_loop(stop); });
    reader_ = std::jthread([this](const std::stop_token& stop) { read_loop(stop); });
}

Archive::~Archive() = default;

Key Archive::root_of(const Scope& scope) const {
    Hasher hasher;
    hasher.value(model_).text(scope.tenant);
    for (const auto& [digest, scale] : scope.adapters)
        hasher.value(digest).value(std::bit_cast<uint32_t>(scale));
    return hasher.finish();
}

void Archive::search(Search search, std::function<void(Found)> done) {
    const std::scoped_lock lock(mutex_);
    Read read{.search = std::move(search), .done = std::move(done)};
    // It waits only for writes that could lengthen its prefix.
    for (size_t i = 0; i < writes_.size(); ++i) {
        const WeakSnapshot& queued = writes_[i].snapshot;
        if (queued.scope != read.search.scope) continue;
        const size_t common = std::min(common_prefix(queued.tokens, read.search.tokens), read.search.limit);
        const auto helps = [&](const auto& checkpoint) {
            return checkpoint.position > read.search.start.length && checkpoint.position <= common;
        };
        if (common > read.search.held || std::ranges::any_of(queued.checkpoints, helps))
            read.after = writes_done_ + i + 1;
    }
    reads_.push_back(std::move(read));
    changed_.notify_all();
}

void Archive::save(const pages::Snapshot& snapshot, size_t fresh) {
    Write write{.action =
                    [this](Index& index, const Write& self) {
                        Writer(write_folder_, index, limits_)
                            .save(root_of(self.snapshot.scope), self.snapshot, memory_.shape());
                    },
                .snapshot = WeakSnapshot(snapshot),
                .bytes = sizeof(Write) + std::span(snapshot.tokens).size_bytes()};
    std::unique_lock lock(mutex_);
    const uint64_t queued = queued_bytes_;
    const bool is_swamped = queued >= kQueueBytes && writes_.size() >= kMostWrites;
    lock.unlock();
    if (is_swamped) return;

    const auto keep = [&](std::shared_ptr<const void> state, uint64_t bytes) {
        if (queued + write.bytes >= kQueueBytes) return;
        write.kept.push_back(std::move(state));
        write.bytes += bytes;
    };
    for (size_t page = fresh / pages::kPageTokens;
         fresh < snapshot.tokens.size() && page < snapshot.pages.size(); ++page) {
        keep(snapshot.pages[page], memory_.shape().full.page_bytes());
    }
    for (const auto& [checkpoint, rank] : snapshot.checkpoints) {
        keep(checkpoint,
             checkpoint->window.size() * memory_.shape().window.page_bytes() + checkpoint->opaque.size());
    }
    queue(std::move(write));
}

void Archive::erase(const Scope& scope, Tokens tokens, size_t kept) {
    queue({.action = [this, root = root_of(scope), tokens = std::move(tokens), kept](Index& index,
                                                                                     const Write& /*self*/) {
        Writer(write_folder_, index, limits_).remove_sequence(root, tokens, kept);
    }});
}

void Archive::forget_document(std::string tenant, std::string id) {
    queue({.action = [tenant = std::move(tenant), id = std::move(id)](Index& index, const Write& /*self*/) {
        index.unlink_document(tenant, id);
    }});
}

size_t Archive::resumable(const Scope& scope, TokenSpan tokens) {
    size_t length = 0;
    queue({.action = [&](Index& index, const Write& /*self*/) {
        length = resumable_prefix(index, root_of(scope), tokens, memory_.shape());
    }});
    flush();
    return length;
}

void Archive::queue(Write write) {
    const std::scoped_lock lock(mutex_);
    queued_bytes_ += write.bytes;
    writes_.push_back(std::move(write));
    changed_.notify_all();
}

void Archive::flush() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&, all = writes_done_ + writes_.size()] { return writes_done_ >= all; });
}

void Archive::write_loop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !writes_.empty(); })) {
        Write& write = writes_.front();
        lock.unlock();
        write_folder_.attempt([&](Index& index) {
            write.action(index, write);
            bytes_ = index.charged_bytes();
        });
        write.kept.clear();
        lock.lock();
        queued_bytes_ -= write.bytes;
        writes_.pop_front();
        ++writes_done_;
        changed_.notify_all();
    }
}

void Archive::read_loop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const auto next_ready = [&] {
        return std::ranges::find_if(reads_, [&](const Read& read) { return read.after <= writes_done_; });
    };
    while (changed_.wait(lock, stop, [&] { return next_ready() != reads_.end(); }) &&
           !stop.stop_requested()) {
        const auto ready = next_ready();
        Read read = std::move(*ready);
        reads_.erase(ready);
        lock.unlock();
        Found found;
        read_folder_.attempt([&](Index& index) {
            found = read_prefix(read_folder_, index, root_of(read.search.scope), read.search, memory_);
        });
        if (!found.unreadable.empty()) {
            queue({.action = [this, rows = found.unreadable](Index& index, const Write& /*self*/) {
                Writer(write_folder_, index, limits_).remove(rows);
            }});
        }
        read.search = {};
        read.done(std::move(found));
        lock.lock();
    }
}

}  // namespace reprise::store
