#include "model/llama/lazy_mappings.h"

#include <sys/mman.h>

namespace reprise::model {
namespace {

thread_local bool maps_lazily = false;

}  // namespace

LazyMappings::LazyMappings() {
    maps_lazily = true;
}

LazyMappings::~LazyMappings() {
    maps_lazily = false;
}

}  // namespace reprise::model

// With _FILE_OFFSET_BITS, the two names below would be one symbol. A sanitizer replaces mmap itself, and
// calls it before any instrumented code can run.
#if !defined(_FILE_OFFSET_BITS) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
/// The dynamic linker binds llama.cpp's calls to this definition. The C library's is also named mmap64.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap(void* address, size_t bytes, int protection, int flags, int file,
                      off_t offset) noexcept {
    if (reprise::model::maps_lazily && file >= 0) flags &= ~MAP_POPULATE;
    return mmap64(address, bytes, protection, flags, file, offset);
}
#endif
