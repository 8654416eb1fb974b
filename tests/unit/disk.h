#pragma once

#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <set>

#include "base/os/machine.h"
#include "marked_state.h"
#include "cache/disk/disk_cache.h"
#include "temp_dir.h"

namespace reprise::store {

namespace fs = std::filesystem;
using pages::Rank;

/// One process's view of a cache folder.
struct Disk {
    using Lower = std::function<std::unique_ptr<LowerTier>(pages::Memory&)>;

    Disk(const TempDir& home, const pages::Shape& shape, DiskLimits limits = {.bytes = 100 * kMiB},
         std::string_view identity = "model", const Lower& lower = {})
        : folder(home.path() / "cache"),
          memory(shape),
          archive(folder, limits, Hasher().text(identity).finish(), memory, lower ? lower(memory) : nullptr) {
    }

    void save(const pages::Snapshot& snapshot) {
        archive.save(snapshot, 0);
        archive.flush();
    }
    void save(const Tokens& tokens, const std::vector<size_t>& checkpoints = {}, Rank rank = Rank::newest) {
        save(marked_snapshot(memory, tokens, checkpoints, rank));
    }

    Found search(Search wanted) {
        std::promise<Found> promise;
        const Tokens tokens = wanted.tokens;
        archive.search(std::move(wanted), [&](Found found) { promise.set_value(std::move(found)); });
        Found found = promise.get_future().get();
        EXPECT_TRUE(is_state_of(memory, found.prefix.value_or(pages::Prefix()), tokens));
        return found;
    }
    Found search(const Tokens& tokens) {
        return search({.scope = {"default"}, .tokens = tokens, .limit = tokens.size()});
    }

    /// Where `tokens` resume, having checked the state there.
    size_t resume(const Tokens& tokens) { return search(tokens).prefix.value_or(pages::Prefix()).length; }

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
    pages::Memory memory;
    Archive archive;
};

inline void flip(const fs::path& file, uint64_t at) {
    std::fstream stream(file, std::ios::binary | std::ios::in | std::ios::out);
    const int byte = stream.seekg(static_cast<std::streamoff>(at)).get();
    stream.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(~byte));
}

}  // namespace reprise::store
