#include "model/stored_matrix.h"

#include <fmt/format.h>
#include <ggml-cpp.h>

#include <cassert>
#include <cstring>

#include "base/error.h"
#include "base/os/pinned_file.h"

namespace reprise::model {

StoredMatrix::StoredMatrix(const File& file, size_t offset, const ggml_tensor& tensor)
    : file_(&file),
      offset_(offset),
      type_(tensor.type),
      rows_(static_cast<size_t>(ggml_nrows(&tensor))),
      columns_(static_cast<size_t>(tensor.ne[0])),
      row_bytes_(tensor.nb[1]) {}

std::optional<StoredMatrix> StoredMatrix::find(const Model& model, const char* name) {
    for (const PinnedFile* part : model.files()) {
        ggml_context* made = nullptr;
        const gguf_context_ptr file(
            gguf_init_from_file(part->alias().c_str(), {.no_alloc = true, .ctx = &made}));
        const ggml_context_ptr shapes(made);
        const int64_t index = file ? gguf_find_tensor(file.get(), name) : -1;
        if (index < 0) continue;
        return StoredMatrix(part->file(),
                            gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), index),
                            *ggml_get_tensor(shapes.get(), name));
    }
    return std::nullopt;
}

std::vector<std::byte> StoredMatrix::read() const {
    std::vector<std::byte> data(rows_ * row_bytes_);
    if (file_->read_at(offset_, data) < data.size())
        throw Error(ErrorKind::invalid,
                    fmt::format("cannot read {}: download it again", file_->path().string()));
    return data;
}

void StoredMatrix::decode(std::span<const std::byte> data, size_t row, std::span<float> out) const {
    assert(row < rows_ && out.size() == columns_);
    const std::byte* from = &data[row * row_bytes_];
    if (type_ == GGML_TYPE_F32) {
        std::memcpy(out.data(), from, row_bytes_);
    } else {
        ggml_get_type_traits(type_)->to_float(from, out.data(), std::ssize(out));
    }
}

}  // namespace reprise::model
