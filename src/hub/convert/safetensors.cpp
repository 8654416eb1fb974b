#include "hub/convert/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "hub/json.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "safetensors and GGUF files are little-endian");

constexpr uint64_t kLargestHeader = 100 * kMiB;

[[noreturn]] void fail_damaged(const fs::path& path, std::string_view reason) {
    throw Error(ErrorKind::invalid,
                fmt::format("{} is cut short or not a safetensors file ({}): download it again",
                            path.string(), reason));
}

ggml_type parse_type(const JsonField& dtype) {
    if (dtype.text() == "F32") return GGML_TYPE_F32;
    if (dtype.text() == "F16") return GGML_TYPE_F16;
    if (dtype.text() == "BF16") return GGML_TYPE_BF16;
    dtype.fail_unsupported("F32, F16 and BF16");
}

/// Offsets are still relative to the end of the header.
StoredTensor parse_tensor(const fs::path& path, const JsonField& entry, ggml_type type) {
    StoredTensor tensor{.file = path, .type = type};
    tensor.bytes = ggml_type_size(tensor.type);
    for (const JsonField& size : entry["shape"].items()) {
        tensor.shape.push_back(size.count());
        if (__builtin_mul_overflow(tensor.bytes, size.count(), &tensor.bytes)) size.fail_invalid("smaller");
    }
    const std::vector<JsonField> range = entry["data_offsets"].items();
    if (range.size() != 2 || range[1].count() < range[0].count() ||
        range[1].count() - range[0].count() != tensor.bytes) {
        entry["data_offsets"].fail_invalid(
            fmt::format("a range of {} bytes, to fit the shape", tensor.bytes));
    }
    tensor.offset = range[0].count();
    return tensor;
}

}  // namespace

std::vector<float> StoredTensor::read(uint64_t first, size_t count) const {
    const size_t value_bytes = ggml_type_size(type);
    std::ifstream stream(file, std::ios::binary);
    stream.seekg(static_cast<std::streamoff>(offset + first * value_bytes));
    const auto fill = [&](void* out) {
        if (!stream.read(static_cast<char*>(out), static_cast<std::streamsize>(count * value_bytes))) {
            fail_damaged(file, "a read failed");
        }
    };
    std::vector<float> values(count);
    if (type == GGML_TYPE_F32) {
        fill(values.data());
    } else {
        std::vector<uint16_t> halves(count);
        fill(halves.data());
        ggml_get_type_traits(type)->to_float(halves.data(), values.data(), static_cast<int64_t>(count));
    }
    return values;
}

StoredTensors read_safetensors(const fs::path& path) {
    File file = File::open(path);
    const uint64_t file_bytes = file.stamp().bytes;
    uint64_t header_bytes = 0;
    file.read(std::as_writable_bytes(std::span(&header_bytes, 1)));
    const uint64_t data_start = sizeof header_bytes + header_bytes;
    if (header_bytes > kLargestHeader || data_start > file_bytes)
        fail_damaged(path, "its header does not fit");
    std::string header(header_bytes, '\0');
    file.read(std::as_writable_bytes(std::span(header)));

    StoredTensors tensors;
    std::vector<std::pair<uint64_t, uint64_t>> extents;
    for (const auto& [name, entry] : JsonField::parse(header, "the header of " + path.string()).fields()) {
        if (name == "__metadata__") continue;
        const bool is_count = name.ends_with("position_ids") && entry["dtype"].text() == "I64";
        StoredTensor tensor =
            parse_tensor(path, entry, is_count ? GGML_TYPE_I64 : parse_type(entry["dtype"]));
        extents.emplace_back(tensor.offset, tensor.bytes);
        tensor.offset += data_start;
        if (!is_count) tensors.emplace(name, std::move(tensor));
    }

    std::ranges::sort(extents);
    uint64_t end = 0;
    for (const auto& [offset, bytes] : extents) {
        if (offset != end) fail_damaged(path, "its tensors overlap or leave a gap");
        end += bytes;
    }
    if (end != file_bytes - data_start) {
        fail_damaged(path, fmt::format("it has {} bytes of tensors, not {}", file_bytes - data_start, end));
    }
    return tensors;
}

}  // namespace reprise::hub
