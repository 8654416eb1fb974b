#include "hub/convert/plan.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "hub/json.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

std::string to_text(const std::vector<uint64_t>& shape) {
    std::string sizes;
    for (const uint64_t size : shape) append(sizes, ", ", std::to_string(size));
    return "[" + sizes + "]";
}

}  // namespace

Planner::Planner(StoredTensors stored, const Quantization& quantization, std::string_view origin)
    : stored_(std::move(stored)), quantization_(quantization), origin_(origin) {}

void Planner::norm(const std::string& from, const std::string& to, uint64_t size, bool has_bias) {
    planned_.push_back({.name = to + ".weight", .values = take(from + ".weight", {size})});
    if (has_bias) planned_.push_back({.name = to + ".bias", .values = take(from + ".bias", {size})});
}

void Planner::linear(const std::string& from, const std::string& to, const Linear& linear) {
    planned_.push_back({.name = to + ".weight",
                        .type = quantization_.type_for(linear.role, linear.columns),
                        .values = take(from + ".weight", {linear.rows, linear.columns}),
                        .rotary_rows = linear.rotary_rows});
    if (!linear.has_bias) return;
    planned_.push_back({.name = to + ".bias",
                        .values = take(from + ".bias", {linear.rows}),
                        .rotary_rows = linear.rotary_rows});
}

void Planner::convolution(const std::string& from, const std::string& to,
                          const std::vector<uint64_t>& shape) {
    planned_.push_back({.name = to + ".weight", .values = take(from + ".weight", shape)});
    planned_.push_back({.name = to + ".bias", .values = take(from + ".bias", {shape.front()})});
}

std::vector<PlannedTensor> Planner::finish(std::string_view architecture) && {
    if (!stored_.empty()) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{} has the tensor {}, which its config.json gives no "
                                "place in a {}: use a GGUF of this model",
                                origin_, quote(stored_.begin()->first), architecture));
    }
    return std::move(planned_);
}

StoredTensor Planner::take(const std::string& name, const std::vector<uint64_t>& shape) {
    auto node = stored_.extract(name);
    if (node && node.mapped().shape == shape) return std::move(node.mapped());
    throw Error(ErrorKind::invalid,
                fmt::format("{}: the tensor {} is {}, but config.json implies {}: the files do not "
                            "belong together",
                            origin_, name, node ? to_text(node.mapped().shape) : "missing", to_text(shape)));
}

}  // namespace reprise::hub
