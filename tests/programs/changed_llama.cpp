// Preloaded by test_self_check.py and test_check.py, to stand for a llama.cpp that has changed in a way that
// Reprise does not know. It is built once for each change.

#include <dlfcn.h>
#include <ggml.h>
#include <llama.h>

#include <cstring>

extern "C" {

#ifdef CHANGE_ROPE
// An op has a new meaning: the CPU back end's RoPE no longer rotates.
void ggml_compute_forward_rope(const void* /*thread*/, ggml_tensor* node) {
    const ggml_tensor& input = *node->src[0];
    for (int64_t token = 0; token < node->ne[2]; ++token) {
        for (int64_t head = 0; head < node->ne[1]; ++head) {
            std::memmove(static_cast<char*>(node->data) + token * node->nb[2] + head * node->nb[1],
                         static_cast<char*>(input.data) + token * input.nb[2] + head * input.nb[1],
                         node->nb[1]);
        }
    }
}
#endif

#ifdef CHANGE_CUSTOM_OPS
// A call that only the exact engine makes now aborts.
ggml_tensor* ggml_custom_4d(ggml_context*, ggml_type, int64_t, int64_t, int64_t, int64_t, ggml_tensor**, int,
                            ggml_custom_op_t, int, void*) {
    GGML_ABORT("custom ops are gone");
}
#endif

#ifdef CHANGE_UPLOADING
// The tensors that seem to hold the KV cache are no longer the ones that attention reads.
void ggml_backend_tensor_set_2d(ggml_tensor*, const void*, size_t, size_t, size_t, size_t, size_t) {}
#endif

#ifdef CHANGE_RESTORING
// A restore reports success, and does nothing.
size_t llama_state_seq_set_data_ext(llama_context* /*context*/, const uint8_t* /*state*/, size_t size,
                                    llama_seq_id /*sequence*/, llama_state_seq_flags /*flags*/) {
    return size;
}
#endif

#ifdef CHANGE_DETERMINISM
// The same call no longer gives the same bits, as when a kernel sums with atomics.
float* llama_get_logits_ith(llama_context* ctx, int32_t i) {
    static auto* const original =
        reinterpret_cast<decltype(&llama_get_logits_ith)>(dlsym(RTLD_NEXT, __func__));
    static int calls = 0;
    float* logits = original(ctx, i);
    const float error = 1e-6F * static_cast<float>(++calls % 97);
    const int32_t count = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(ctx)));
    for (int32_t token = 0; token < count; token += 2) logits[token] += error;
    return logits;
}
#endif
}
