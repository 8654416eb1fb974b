#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/attention.h"

// Attention over a KV cache that is not ours, such as llama.cpp's. It has a row for each cell, the cells lie
// in any order, and only a mask tells which of them a query sees. A chunk gives the same partial results as
// one of paged attention does, so merge_partials and finish_attention complete the job.
namespace reprise::kernels {

/// One head's keys, or its values.
struct CellRows {
    const std::byte* data = nullptr;
    size_t stride = 0;  ///< Bytes from one cell to the next.
    size_t size = 0;    ///< The elements of a row.
    size_t bytes = 0;   ///< Of a row.

    /// A row is in GGUF's blocks of this type. If there is none, `to_float` decodes it.
    std::optional<KvType> type;
    void (*to_float)(const void* row, float* out, int64_t size) = nullptr;
};

struct CellHead {
    CellRows keys;
    CellRows values;
    float soft_cap = 0;  ///< If not zero, scores become cap * tanh(score / cap).

    /// For the functions on partial results.
    [[nodiscard]] BlockForm value_form() const {
        return {.side = BlockForm::Side::value, .size = values.size};
    }
};

struct CellQuery {
    const uint16_t* mask = nullptr;  ///< If any, an F16 for each cell. Minus infinity hides the cell.
    float slope = 1;                 ///< The mask times this is added to the scores.
};

/// Whether the query of a partial result saw no cell. finish_attention would then divide by zero.
inline bool is_over_no_tokens(const BlockForm& value, std::span<const float> partial) {
    return partial[value.padded_size() + 1] == 0;
}

/// The floats of scratch memory that attend_cells needs.
size_t cell_scratch_size(const CellHead& head, size_t queries);

/// Gives each query's partial result over the cells from `begin`, a multiple of kPageTokens, to before `end`.
/// Those are at most kChunkTokens, and the values of hidden ones must be finite too. `vectors` has a row for
/// each query, scaled by kQueryScale.
void attend_cells(const CellHead& head, size_t begin, size_t end, std::span<const CellQuery> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials);

}  // namespace reprise::kernels
