#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "kv/kv_pool.h"

namespace reprise::cache {

/// Counts the bytes of state whose pages may be shared, each page once. It keeps nothing alive.
class Ledger {
public:
    /// While it lives, some pages count as zero bytes. The caller must keep them alive.
    class Exemption {
    public:
        Exemption(Ledger& ledger, std::span<const kv::Page> pages);
        Exemption(const Exemption&) = delete;
        Exemption& operator=(const Exemption&) = delete;
        ~Exemption();

    private:
        Ledger& ledger_;
        std::vector<std::pair<kv::Page, size_t>> exempt_;
    };

    [[nodiscard]] uint64_t bytes() const { return bytes_; }

    /// The bytes that were ever added.
    [[nodiscard]] uint64_t turnover() const { return turnover_; }

    void add(size_t bytes);
    void remove(size_t bytes) { bytes_ -= bytes; }

    // Null counts as nothing.
    void add(const kv::Page& page, const kv::PageLayout& layout);
    void remove(const kv::Page& page);
    void add(const kv::CheckpointRef& checkpoint, const kv::KvSpec& shape);
    void remove(const kv::CheckpointRef& checkpoint);

private:
    struct PageUse {
        size_t references = 0;
        size_t bytes = 0;
    };

    std::unordered_map<const std::byte*, PageUse> pages_;
    uint64_t bytes_ = 0;
    uint64_t turnover_ = 0;
};

}  // namespace reprise::cache
