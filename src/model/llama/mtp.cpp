#include "model/llama/mtp.h"

#include <fmt/format.h>
#include <ggml.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "model/model.h"
#include "model/stored_matrix.h"

namespace reprise::model {
namespace {

long layer_count(const Model& model, std::string_view key) {
    const std::string text = model.metadata(fmt::format("{}.{}", model.architecture(), key)).value_or("0");
    return std::strtol(text.c_str(), nullptr, 10);
}

long mtp_layers(const Model& model) {
    return layer_count(model, "nextn_predict_layers");
}

bool is_named(const ggml_tensor& tensor, std::string_view name) {
    return ggml_get_name(&tensor) == name;
}

}  // namespace

bool has_mtp_head(const Model& model) {
    const long first = layer_count(model, "block_count") - mtp_layers(model);
    return mtp_layers(model) > 0 &&
           StoredMatrix::find(model, fmt::format("blk.{}.nextn.eh_proj.weight", first).c_str());
}

bool is_only_mtp_head(const Model& model) {
    return has_mtp_head(model) && !StoredMatrix::find(model, "blk.0.attn_norm.weight");
}

bool accepts_mtp_layers(const Model& model) {
    constexpr auto kHaveSeveral = std::to_array<std::string_view>({"step35", "mimo2", "hy_v3"});
    return mtp_layers(model) == 1 || std::ranges::contains(kHaveSeveral, model.architecture());
}

bool reads_hidden_states(const ggml_tensor& node) {
    return std::ranges::any_of(node.src, [](const ggml_tensor* input) {
        return input != nullptr && is_named(*input, "mtp_h_input");
    });
}

bool is_hidden_state(const ggml_tensor& node) {
    // Build 9222 passes the state before the final norm, and later builds the one that the head was trained
    // on.
    return is_named(node, "h_pre_norm") || is_named(node, "h_nextn");
}

bool crops_hidden_states(const Model& model) {
    constexpr auto kCropping = std::to_array<std::string_view>({"deepseek2", "deepseek32", "glm-dsa"});
    return std::ranges::contains(kCropping, model.architecture());
}

bool is_final_norm(const ggml_tensor& node) {
    return is_named(node, "result_norm");
}

}  // namespace reprise::model
