#include "cache/disk/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>

#include "cache/disk/checksum_avx2.h"

namespace reprise::disk {

struct Checksum::State : XXH3_state_t {};

Checksum::Checksum() : state_(std::make_unique<State>()) {
    XXH3_64bits_reset(state_.get());
}

Checksum::~Checksum() = default;

void Checksum::add(std::span<const std::byte> bytes) {
    XXH3_state_t* state = state_.get();
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        update_with_avx2(state, bytes.data(), bytes.size());
        return;
    }
#endif
    XXH3_64bits_update(state, bytes.data(), bytes.size());
}

Checksum::Value Checksum::value() const {
    return std::bit_cast<Value>(XXH3_64bits_digest(state_.get()));
}

}  // namespace reprise::disk
