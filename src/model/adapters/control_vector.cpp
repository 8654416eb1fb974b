#include "model/adapters/control_vector.h"

#include <fmt/format.h>
#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/pinned_file.h"

namespace reprise::model {
namespace {

[[noreturn]] void refuse(const ScaledFile& file, std::string_view problem) {
    throw Error(ErrorKind::invalid, fmt::format("the control vector {} {}", file.path.string(), problem));
}

/// N of a tensor called direction.N; zero for any other name.
size_t layer_of(std::string_view name) {
    constexpr std::string_view kPrefix = "direction.";
    if (!name.starts_with(kPrefix)) return 0;
    size_t layer = 0;
    std::from_chars(std::to_address(name.begin() + kPrefix.size()), std::to_address(name.end()), layer);
    return layer;
}

ggml_context_ptr read_tensors(const Model& model, const ScaledFile& file) {
    const std::string& alias = model.pin(file.path).alias();
    ggml_context* tensors = nullptr;
    const gguf_context_ptr gguf(gguf_init_from_file(alias.c_str(), {.no_alloc = false, .ctx = &tensors}));
    if (!gguf) refuse(file, "is damaged, or is not a GGUF file");
    ggml_context_ptr owned(tensors);
    if (gguf_get_n_tensors(gguf.get()) == 0) refuse(file, "has no directions: give a control vector's file");
    return owned;
}

}  // namespace

ControlVector::ControlVector(const Model& model, const AdapterOptions& options)
    : width_(model.embedding_size()), layers_(static_cast<size_t>(llama_model_n_layer(model.handle()))) {
    if (options.control_vectors.empty()) return;
    directions_.resize(width_ * layers_);
    const size_t last_layer = std::min(options.last_layer == 0 ? layers_ : options.last_layer, layers_ - 1);
    for (const ScaledFile& file : options.control_vectors) add(model, file, options.first_layer, last_layer);
    if (std::ranges::any_of(directions_, [](float value) { return value != 0; })) return;
    directions_.clear();
    log::warning("--control-vector has no effect, as the directions are zero in all layers that they steer");
}

void ControlVector::add(const Model& model, const ScaledFile& file, size_t first_layer, size_t last_layer) {
    const ggml_context_ptr tensors = read_tensors(model, file);
    // Skip the first tensor: it is the blob in which ggml keeps the data of the others.
    for (ggml_tensor* tensor = ggml_get_next_tensor(tensors.get(), ggml_get_first_tensor(tensors.get()));
         tensor != nullptr; tensor = ggml_get_next_tensor(tensors.get(), tensor)) {
        const std::string_view name = ggml_get_name(tensor);
        const size_t layer = layer_of(name);
        if (layer == 0 || tensor->type != GGML_TYPE_F32 || ggml_n_dims(tensor) != 1) {
            refuse(file,
                   fmt::format("has the tensor {:?}, where only F32 vectors from direction.1 on belong: "
                               "give a control vector's file",
                               name));
        }
        if (std::cmp_not_equal(tensor->ne[0], width_) || layer > layers_) {
            refuse(file,
                   fmt::format("was made for another model: it has {} numbers for layer {}, and this model "
                               "has {} layers of width {}",
                               tensor->ne[0], layer, layers_, width_));
        }
        if (layer < first_layer || layer > last_layer) continue;
        const std::span direction(static_cast<const float*>(tensor->data), width_);
        const std::span sum = std::span(directions_).subspan((layer - 1) * width_, width_);
        for (size_t i = 0; i < width_; ++i) sum[i] += direction[i] * file.scale;
        if (!std::ranges::all_of(sum, [](float value) { return std::isfinite(value); }))
            refuse(file, "has numbers that are not finite: make it again");
    }
}

std::string ControlVector::identity() const {
    if (directions_.empty()) return {};
    return " --control-vector " + to_hex(Hasher().bytes(std::as_bytes(std::span(directions_))).finish());
}

void ControlVector::apply(llama_context* context) const {
    if (directions_.empty()) return;
    if (llama_set_adapter_cvec(context, directions_.data(), directions_.size(), static_cast<int32_t>(width_),
                               1, static_cast<int32_t>(layers_)) != 0) {
        throw Error(ErrorKind::internal, "there is no memory for the control vector");
    }
}

}  // namespace reprise::model
