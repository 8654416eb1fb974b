#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <set>

#include "base/os/machine.h"
#include "cache/disk/disk_cache.h"
#include "marked_state.h"
#include "temp_dir.h"

namespace reprise::disk {

namespace fs = std::filesystem;
using kv::Priority;

/// One process's view of a cache folder.
struct Disk {
    using Lower = std::function<std::unique_ptr<LowerTier>(kv::KvPool&)>;

    Disk(const TempDir& home, const kv::KvSpec& shape, DiskLimits limits = {.bytes = 100 * kMiB},
         std::string_view identity = "model", const Lower& lower = {}, Env& env = Env::system())
        : folder(home.path() / "cache"),
          memory(shape),
          disk_cache(folder, limits, Hasher().text(identity).finish(), memory,
                     lower ? lower(memory) : nullptr, env) {}

    void save(const kv::Snapshot& snapshot) {
        disk_cache.save(snapshot, 0);
        disk_cache.flush();
    }
    void save(const Tokens& tokens, const std::vector<size_t>& checkpoints = {},
              Priority priority = Priority::newest) {
        save(marked_snapshot(memory, tokens, checkpoints, priority));
    }

    TierResult search(PrefixQuery wanted) {
        std::promise<TierResult> promise;
        const Tokens tokens = wanted.tokens;
        disk_cache.search(std::move(wanted), [&](TierResult found) { promise.set_value(std::move(found)); });
        TierResult found = promise.get_future().get();
        EXPECT_TRUE(is_state_of(memory, found.prefix.value_or(kv::Prefix()), tokens));
        return found;
    }
    TierResult search(const Tokens& tokens) {
        return search({.scope = {"default"}, .tokens = tokens, .limit = tokens.size()});
    }

    /// The length of the prefix that is restored for `tokens`, after checking its state.
    size_t resume(const Tokens& tokens) { return search(tokens).prefix.value_or(kv::Prefix()).length; }

    [[nodiscard]] std::set<fs::path> records() const {
        return {fs::directory_iterator(folder / "records"), fs::directory_iterator()};
    }

    [[nodiscard]] uint64_t bytes(const fs::path& part = {}) const {
        uint64_t total = 0;
        for (const auto& entry : fs::recursive_directory_iterator(folder / part))
            total += entry.is_regular_file() ? entry.file_size() : 0;
        return total;
    }

    fs::path folder;
    kv::KvPool memory;
    DiskCache disk_cache;
};

inline void flip(const fs::path& file, uint64_t at) {
    std::fstream stream(file, std::ios::binary | std::ios::in | std::ios::out);
    const int byte = stream.seekg(static_cast<std::streamoff>(at)).get();
    stream.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(~byte));
}

}  // namespace reprise::disk
