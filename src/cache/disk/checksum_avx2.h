#pragma once

#include <cstddef>

namespace reprise::disk {

/// XXH3_64bits_update, compiled for AVX2 on x86-64: nearly three times as fast as the packaged library.
void update_with_avx2(void* state, const void* bytes, size_t count);

}  // namespace reprise::disk
