// Include nothing else here: the linker might prefer this file's copy of an inline function, on any CPU.

#include "cache/disk/checksum_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace reprise::disk {

void update_with_avx2(void* state, const void* bytes, size_t count) {
    XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, count);
}

}  // namespace reprise::disk
