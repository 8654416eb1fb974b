#include "model/long_rope.h"

#include <fmt/format.h>
#include <ggml-cpp.h>

#include "base/error.h"
#include "base/key.h"
#include "base/os/pinned_file.h"

namespace reprise::model {

std::vector<float> long_rope_factors(const Model& model, size_t context) {
    const auto original = model.metadata(model.architecture() + ".rope.scaling.original_context_length");
    const bool is_long = context > (original ? std::stoull(*original) : model.trained_context());
    // Without that size, the short factors that the graph names are right, and the files need no reading.
    if (!original && !is_long) return {};

    for (const PinnedFile* part : model.files()) {
        const gguf_context_ptr file(
            gguf_init_from_file(part->alias().c_str(), {.no_alloc = true, .ctx = nullptr}));
        const int64_t tensor = file ? gguf_find_tensor(file.get(), is_long ? "rope_factors_long.weight"
                                                                           : "rope_factors_short.weight")
                                    : -1;
        if (tensor < 0) continue;
        std::vector<float> factors(gguf_get_tensor_size(file.get(), tensor) / sizeof(float));
        const std::span bytes = std::as_writable_bytes(std::span(factors));
        const size_t offset = gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), tensor);
        if (part->file().read_at(offset, bytes) < bytes.size() ||
            gguf_get_tensor_type(file.get(), tensor) != GGML_TYPE_F32) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("cannot read the RoPE factors in {}: download it again", part->path().string()));
        }
        return factors;
    }
    return {};
}

std::string long_rope_identity(const std::vector<float>& factors) {
    if (factors.empty()) return {};
    const Key key = Hasher().bytes(std::as_bytes(std::span(factors))).finish();
    return ", and the LongRoPE factors that -c selects: " + to_hex(std::span(key).first(8));
}

}  // namespace reprise::model
