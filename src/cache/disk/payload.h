#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "kv/kv_pool.h"

namespace reprise::disk {

/// The parts of a record's payload. Whole pages stay where they are, and are kept alive.
class Payload {
public:
    Payload(const kv::PageLayout& layout, const kv::Page& page, kv::Cells cells);
    Payload(const kv::KvSpec& shape, kv::CheckpointRef checkpoint);

    Payload(Payload&&) = default;
    Payload& operator=(Payload&&) = default;
    Payload(const Payload&) = delete;
    Payload& operator=(const Payload&) = delete;
    ~Payload() = default;

    [[nodiscard]] std::span<const std::span<const std::byte>> parts() const { return parts_; }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }

private:
    void add(const kv::PageLayout& layout, const kv::Page& page, kv::Cells cells);
    void add(std::span<const std::byte> bytes);

    std::shared_ptr<const void> source_;
    std::list<kv::Bytes> copies_;
    std::vector<std::span<const std::byte>> parts_;
    uint64_t bytes_ = 0;
};

/// The checkpoint at `position` whose payload is `bytes`; null if they are too few to be one.
kv::CheckpointRef unpack_checkpoint(kv::KvPool& memory, size_t position, std::span<const std::byte> bytes);

}  // namespace reprise::disk
