#include "store/checksum.h"

#include <xxhash.h>

#include <bit>
#include <new>

namespace reprise::store {

Checksum::Checksum() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
    if (!state_) throw std::bad_alloc();
    XXH3_64bits_reset(state_.get());
}

void Checksum::add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

Checksum::Value Checksum::value() const {
    return std::bit_cast<Value>(XXH3_64bits_digest(state_.get()));
}

}  // namespace reprise::store
