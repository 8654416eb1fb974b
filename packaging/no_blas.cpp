// Installed in place of llama.cpp's BLAS back end, which libggml is linked to. See cmake/Install.cmake.

#include <ggml-blas.h>

/// libggml skips a back end that has no registry entry.
ggml_backend_reg_t ggml_backend_blas_reg() {
    return nullptr;
}
