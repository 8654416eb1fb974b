#pragma once

#include <ggml.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/os/file.h"
#include "model/model.h"

namespace reprise::model {

/// Reads a tensor from a model's file, as llama.cpp gives no access to those that it has loaded.
class StoredMatrix {
public:
    /// Nothing if the model, which must outlive the result, has no such tensor.
    static std::optional<StoredMatrix> find(const Model& model, const char* name);

    [[nodiscard]] size_t rows() const { return rows_; }
    [[nodiscard]] size_t columns() const { return columns_; }

    /// All rows, in the file's data type.
    [[nodiscard]] std::vector<std::byte> read() const;

    /// Dequantises one row of what read() returned.
    void decode(std::span<const std::byte> data, size_t row, std::span<float> out) const;

private:
    StoredMatrix(const File& file, size_t offset, const ggml_tensor& tensor);

    const File* file_;
    size_t offset_;
    ggml_type type_;
    size_t rows_;
    size_t columns_;
    size_t row_bytes_;
};

}  // namespace reprise::model
