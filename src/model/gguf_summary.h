#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace reprise::model {

/// What the headers of a GGUF model's shards say about it.
struct GgufSummary {
    using Value = std::variant<bool, int64_t, double, std::string>;

    std::map<std::string, Value, std::less<>> metadata;        ///< Every key but the arrays.
    std::map<std::string, uint64_t, std::less<>> array_sizes;  ///< The number of elements of each of those.
    std::map<std::string, std::vector<int64_t>, std::less<>> tensors;  ///< Their shapes, innermost first.

    std::string architecture;
    std::string quantization;  ///< As in "Q4_K_M". Empty if the file does not say.
    uint64_t parameter_count = 0;
    uint64_t file_bytes = 0;
    uint64_t trained_context = 0;
    uint64_t embedding_size = 0;
    bool generates = false;  ///< False for an encoder.
    bool pools =
        false;  ///< Whether it says how its embeddings are pooled, as a decoder trained for them does.
    bool reranks = false;  ///< Whether it has a classification head.
    std::time_t modified_at = 0;

    /// Empty if the key is absent, or is no string.
    [[nodiscard]] std::string text(std::string_view key) const;

    /// As in "134.52M" or "7.6B".
    [[nodiscard]] std::string parameter_label() const;
};

/// Reads no weights, and remembers the result until a shard changes. Never null: if a shard is missing or is
/// no GGUF file, the summary is empty. Any thread may call.
std::shared_ptr<const GgufSummary> summarize_gguf(const std::filesystem::path& path);

}  // namespace reprise::model
