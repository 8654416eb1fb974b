#pragma once

// What the executor uses of llama.cpp's ggml, and the header of Debian's newer one lacks.

#define GGML_OP_ADD1 GGML_OP_ADD

extern "C" void ggml_rope_yarn_corr_dims(int dimensions, int context, float base, float fast, float slow,
                                         float* range);
