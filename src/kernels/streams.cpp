#include "kernels/streams.h"

namespace reprise::kernels {

size_t matmul_streams() {
#ifdef __x86_64__
    // AMD's recent cores deliver up to a quarter more from one stream that is prefetched far ahead.
    static const bool prefers_one = __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f");
    if (prefers_one) return 1;
#endif
    return kStreams;
}

}  // namespace reprise::kernels
