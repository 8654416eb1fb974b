#include "hub/convert/gguf_writer.h"

#include <fmt/format.h>
#include <gguf.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <future>
#include <limits>
#include <memory>
#include <ranges>

#include "base/error.h"
#include "base/os/machine.h"

namespace reprise::hub {
namespace {

using Bytes = std::vector<std::byte>;

constexpr size_t kValuesPerSlice = size_t{1} << 20U;
constexpr float kLargestF16 = 65504;

/// Outermost first.
std::vector<uint64_t> shape_of(const PlannedTensor& tensor) {
    if (const auto* stored = std::get_if<StoredTensor>(&tensor.values)) return stored->shape;
    return {std::get<std::vector<float>>(tensor.values).size()};
}

/// A tensor's size as a matrix. A vector has one column, so that its elements can be moved as rows are.
struct Extent {
    size_t rows, columns;
};

Extent extent_of(const PlannedTensor& tensor) {
    const std::vector<uint64_t> shape = shape_of(tensor);
    return {shape.front(), std::ranges::fold_left(shape | std::views::drop(1), 1UZ, std::multiplies())};
}

size_t row_bytes(const PlannedTensor& tensor) {
    return ggml_row_size(tensor.type, static_cast<int64_t>(extent_of(tensor).columns));
}

size_t padding_after(size_t bytes) {
    return (GGUF_DEFAULT_ALIGNMENT - bytes % GGUF_DEFAULT_ALIGNMENT) % GGUF_DEFAULT_ALIGNMENT;
}

struct KeySetter {
    gguf_context* gguf;
    const char* key;

    void operator()(bool value) const { gguf_set_val_bool(gguf, key, value); }
    void operator()(uint32_t value) const { gguf_set_val_u32(gguf, key, value); }
    void operator()(float value) const { gguf_set_val_f32(gguf, key, value); }
    void operator()(const std::string& value) const { gguf_set_val_str(gguf, key, value.c_str()); }
    void operator()(const std::vector<uint8_t>& values) const {
        gguf_set_arr_data(gguf, key, GGUF_TYPE_UINT8, values.data(), values.size());
    }
    void operator()(const std::vector<int32_t>& values) const {
        gguf_set_arr_data(gguf, key, GGUF_TYPE_INT32, values.data(), values.size());
    }
    void operator()(const std::vector<float>& values) const {
        gguf_set_arr_data(gguf, key, GGUF_TYPE_FLOAT32, values.data(), values.size());
    }
    void operator()(const std::vector<std::string>& values) const {
        auto texts = values | std::views::transform([](const std::string& text) { return text.c_str(); }) |
                     std::ranges::to<std::vector<const char*>>();
        gguf_set_arr_str(gguf, key, texts.data(), texts.size());
    }
};

Bytes header_of(const GgufPlan& plan) {
    const std::unique_ptr<gguf_context, void (*)(gguf_context*)> gguf(gguf_init_empty(), gguf_free);
    for (const auto& [key, value] : plan.metadata) std::visit(KeySetter{gguf.get(), key.c_str()}, value);

    const std::unique_ptr<ggml_context, void (*)(ggml_context*)> shapes(
        ggml_init({.mem_size = plan.tensors.size() * ggml_tensor_overhead(), .no_alloc = true}), ggml_free);
    for (const PlannedTensor& planned : plan.tensors) {
        const std::vector<int64_t> sizes(std::from_range, shape_of(planned) | std::views::reverse);
        ggml_tensor* tensor =
            ggml_new_tensor(shapes.get(), planned.type, static_cast<int>(sizes.size()), sizes.data());
        gguf_add_tensor(gguf.get(), ggml_set_name(tensor, planned.name.c_str()));
    }
    Bytes header(gguf_get_meta_size(gguf.get()));
    gguf_get_meta_data(gguf.get(), header.data());
    return header;
}

std::vector<float> read_values(const PlannedTensor& tensor, size_t first, size_t count) {
    const auto* stored = std::get_if<StoredTensor>(&tensor.values);
    if (stored == nullptr) {
        const auto values = std::span(std::get<std::vector<float>>(tensor.values)).subspan(first, count);
        return {values.begin(), values.end()};
    }
    std::vector<float> values = stored->read(first, count);
    const bool is_wide = tensor.type == GGML_TYPE_F32 || tensor.type == GGML_TYPE_BF16;
    const float limit = is_wide ? std::numeric_limits<float>::max() : kLargestF16;
    const auto bad = std::ranges::find_if_not(values, [&](float value) { return std::abs(value) <= limit; });
    if (bad != values.end()) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} holds the weight {} for {}: {}", stored->file.string(), *bad, tensor.name,
                                std::isfinite(*bad) ? "import it as BF16" : "the checkpoint is damaged"));
    }
    return values;
}

/// The bytes of `rows` rows from `first` on, which must be whole heads. The last slice carries the padding.
Bytes convert(const PlannedTensor& tensor, size_t first, size_t rows) {
    const Extent extent = extent_of(tensor);
    const std::vector<float> values = read_values(tensor, first * extent.columns, rows * extent.columns);
    const size_t stride = row_bytes(tensor);
    const size_t head = tensor.rotary_rows;
    Bytes bytes(rows * stride + (first + rows == extent.rows ? padding_after(extent.rows * stride) : 0));
    for (size_t row = 0; row < rows; ++row) {
        const size_t from = head == 0 ? row : row / head * head + row % head / 2 + row % 2 * (head / 2);
        ggml_quantize_chunk(tensor.type, &values[from * extent.columns], &bytes[row * stride], 0, 1,
                            static_cast<int64_t>(extent.columns), nullptr);
    }
    return bytes;
}

}  // namespace

void write_gguf(const GgufPlan& plan, SharedFile& out, const HubOptions& options) {
    HubProgress progress{.activity = "Importing", .done = 0, .total = 0};
    for (const PlannedTensor& tensor : plan.tensors) {
        const size_t bytes = extent_of(tensor).rows * row_bytes(tensor);
        progress.total += bytes + padding_after(bytes);
    }
    out.append(header_of(plan));

    // Slices are converted in parallel and written in order.
    std::deque<std::future<Bytes>> slices;
    const auto write_oldest = [&] {
        const Bytes bytes = slices.front().get();
        slices.pop_front();
        out.append(bytes);
        progress.done += bytes.size();
        if (options.on_progress) options.on_progress(progress);
    };
    const size_t max_slices = usable_cores() + 1;
    for (const PlannedTensor& tensor : plan.tensors) {
        const Extent extent = extent_of(tensor);
        const size_t unit = std::max<size_t>(tensor.rotary_rows, 1);
        const size_t step = std::max<size_t>(kValuesPerSlice / extent.columns / unit, 1) * unit;
        for (size_t first = 0; first < extent.rows; first += step) {
            if (slices.size() == max_slices) write_oldest();
            slices.push_back(std::async(std::launch::async, convert, std::cref(tensor), first,
                                        std::min(step, extent.rows - first)));
        }
    }
    while (!slices.empty()) write_oldest();
}

}  // namespace reprise::hub
