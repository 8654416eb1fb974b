#include "model/gguf_summary.h"

#include <fmt/format.h>
#include <ggml-cpp.h>

#include <array>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "base/os/env.h"
#include "model/llama/backend.h"
#include "model/llama/known_architectures.h"
#include "model/shards.h"

namespace reprise::model {
namespace {

/// By the value of `general.file_type`, which is a llama_ftype.
constexpr auto kFileTypeNames = std::to_array<std::string_view>(
    {"F32",   "F16",     "Q4_0",   "Q4_1",   "",       "",        "",       "Q8_0",   "Q5_0",
     "Q5_1",  "Q2_K",    "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S",  "Q4_K_M", "Q5_K_S", "Q5_K_M",
     "Q6_K",  "IQ2_XXS", "IQ2_XS", "Q2_K_S", "IQ3_XS", "IQ3_XXS", "IQ1_S",  "IQ4_NL", "IQ3_S",
     "IQ3_M", "IQ2_S",   "IQ2_M",  "IQ4_XS", "IQ1_M",  "BF16",    "",       "",       "",
     "TQ1_0", "TQ2_0",   "MXFP4",  "NVFP4",  "Q1_0"});

GgufSummary::Value scalar_at(const gguf_context* file, int64_t key) {
    switch (gguf_get_kv_type(file, key)) {
        case GGUF_TYPE_UINT8:
            return int64_t{gguf_get_val_u8(file, key)};
        case GGUF_TYPE_INT8:
            return int64_t{gguf_get_val_i8(file, key)};
        case GGUF_TYPE_UINT16:
            return int64_t{gguf_get_val_u16(file, key)};
        case GGUF_TYPE_INT16:
            return int64_t{gguf_get_val_i16(file, key)};
        case GGUF_TYPE_UINT32:
            return int64_t{gguf_get_val_u32(file, key)};
        case GGUF_TYPE_INT32:
            return int64_t{gguf_get_val_i32(file, key)};
        case GGUF_TYPE_UINT64:
            return static_cast<int64_t>(gguf_get_val_u64(file, key));
        case GGUF_TYPE_INT64:
            return gguf_get_val_i64(file, key);
        case GGUF_TYPE_FLOAT32:
            return double{gguf_get_val_f32(file, key)};
        case GGUF_TYPE_FLOAT64:
            return gguf_get_val_f64(file, key);
        case GGUF_TYPE_BOOL:
            return gguf_get_val_bool(file, key);
        default:
            return std::string(gguf_get_val_str(file, key));
    }
}

/// Adds the keys that `summary` does not have yet, and the tensors. False if `path` is no GGUF file.
bool add_header(GgufSummary& summary, const std::filesystem::path& path) {
    ggml_context* made = nullptr;
    const gguf_context_ptr file(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = &made}));
    const ggml_context_ptr shapes(made);
    if (!file) return false;
    for (int64_t key = 0; key < gguf_get_n_kv(file.get()); ++key) {
        if (gguf_get_kv_type(file.get(), key) == GGUF_TYPE_ARRAY) {
            summary.array_sizes.emplace(gguf_get_key(file.get(), key), gguf_get_arr_n(file.get(), key));
        } else {
            summary.metadata.emplace(gguf_get_key(file.get(), key), scalar_at(file.get(), key));
        }
    }
    for (ggml_tensor* tensor = ggml_get_first_tensor(made); tensor != nullptr;
         tensor = ggml_get_next_tensor(made, tensor)) {
        summary.tensors[ggml_get_name(tensor)].assign_range(
            std::span(tensor->ne).first(static_cast<size_t>(ggml_n_dims(tensor))));
        summary.parameter_count += static_cast<uint64_t>(ggml_nelements(tensor));
    }
    return true;
}

template <class T>
std::optional<T> value_in(const GgufSummary& summary, std::string_view key) {
    const auto found = summary.metadata.find(key);
    const T* value = found == summary.metadata.end() ? nullptr : std::get_if<T>(&found->second);
    return value == nullptr ? std::nullopt : std::optional(*value);
}

GgufSummary read_summary(std::span<const std::filesystem::path> shards, std::span<const FileStamp> stamps) {
    init_llama();  // So that ggml reports a damaged file to the debug log.
    GgufSummary summary;
    for (const std::filesystem::path& shard : shards) {
        if (!add_header(summary, shard)) return {};
    }
    for (const FileStamp& stamp : stamps) summary.file_bytes += stamp.bytes;
    summary.modified_at = stamps.front().modified_ns / 1'000'000'000;
    summary.architecture = summary.text("general.architecture");

    const auto count = [&](const char* name) {
        return static_cast<uint64_t>(value_in<int64_t>(summary, summary.architecture + name).value_or(0));
    };
    summary.trained_context = count(".context_length");
    summary.embedding_size = count(".embedding_length");
    const auto type = static_cast<uint64_t>(value_in<int64_t>(summary, "general.file_type").value_or(-1));
    if (type < kFileTypeNames.size()) summary.quantization = kFileTypeNames.at(type);
    summary.generates = !is_encoder_architecture(summary.architecture) &&
                        value_in<bool>(summary, summary.architecture + ".attention.causal").value_or(true);
    summary.pools = count(".pooling_type") != 0;
    summary.reranks = summary.tensors.contains("cls.output.weight") || summary.tensors.contains("cls.weight");
    return summary;
}

}  // namespace

std::string GgufSummary::text(std::string_view key) const {
    return value_in<std::string>(*this, key).value_or("");
}

std::string GgufSummary::parameter_label() const {
    const auto count = static_cast<double>(parameter_count);
    if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
    if (count >= 1e6) return fmt::format("{:.2f}M", count / 1e6);
    return parameter_count == 0 ? "" : fmt::format("{:.0f}K", count / 1e3);
}

std::shared_ptr<const GgufSummary> summarize_gguf(const std::filesystem::path& path) try {
    struct Remembered {
        std::vector<FileStamp> stamps;
        std::shared_ptr<const GgufSummary> summary;
    };
    static std::mutex mutex;
    static std::map<std::filesystem::path, Remembered> known;

    const std::vector<std::filesystem::path> shards = shards_of(path);
    std::vector<FileStamp> stamps;
    for (const std::filesystem::path& shard : shards) {
        const std::optional<FileStamp> stamp = Env::system().stat(shard);
        if (!stamp) return std::make_shared<GgufSummary>();
        stamps.push_back(*stamp);
    }
    const std::scoped_lock lock(mutex);
    Remembered& remembered = known[path];
    if (remembered.stamps != stamps) {
        remembered.summary = std::make_shared<GgufSummary>(read_summary(shards, stamps));
        remembered.stamps = std::move(stamps);
    }
    return remembered.summary;
} catch (const IoError&) {
    return std::make_shared<GgufSummary>();
}

}  // namespace reprise::model
