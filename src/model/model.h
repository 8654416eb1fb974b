#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "model/load_options.h"
#include "model/placement.h"
#include "model/vocabulary/vocabulary.h"

struct llama_model;

namespace reprise {
class MappingGuard;
class PinnedFile;
class PinnedFiles;
}  // namespace reprise

namespace reprise::executor {
class WeightCache;
}

namespace reprise::model {

/// A GGUF model, mapped into memory. Any thread may use it.
class Model {
public:
    /// Loads a GGUF file, or a sharded model given any of its shards. Throws an Error that says what is
    /// wrong.
    /// Its files, and those of its adapters and projector, are opened through `pinned` if that is not null.
    explicit Model(const std::filesystem::path& path, Offload offload = {}, LoadOptions loading = {},
                   std::shared_ptr<PinnedFiles> pinned = nullptr);

    [[nodiscard]] const LoadOptions& loading() const { return loading_; }

    /// The path of the file, or of the first shard, when it was opened.
    [[nodiscard]] const std::filesystem::path& path() const;

    /// The file, or the shards in order.
    [[nodiscard]] std::span<PinnedFile* const> files() const { return files_; }

    /// Opens a file that goes with the model, such as an adapter. Only while one thread sets the model up.
    [[nodiscard]] PinnedFile& pin(const std::filesystem::path& path) const;

    [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

    /// A scalar GGUF metadata value as text, after --override-kv.
    [[nodiscard]] std::optional<std::string> metadata(const std::string& key) const;

    [[nodiscard]] std::string architecture() const;
    [[nodiscard]] size_t trained_context() const;
    [[nodiscard]] size_t embedding_size() const;
    [[nodiscard]] uint64_t parameter_count() const;
    [[nodiscard]] uint64_t weight_bytes() const;

    [[nodiscard]] std::span<const Gpu> gpus() const { return offload_.gpus; }
    [[nodiscard]] bool is_on_device() const { return !offload_.gpus.empty(); }

    /// The layers that --n-gpu-layers counts, of which the output is the last and the first to be offloaded.
    [[nodiscard]] size_t layers() const;

    /// The layers that are not on a GPU, without the output.
    [[nodiscard]] size_t cpu_layers() const;

    /// Whether the CPU computes with any weights: those of its layers, or single tensors such as experts.
    [[nodiscard]] bool has_cpu_weights() const;

    /// Describes the devices that hold the layers, such as "the CPU".
    [[nodiscard]] std::string placement() const;

    /// The GPUs' back ends, the split and the repacking, which change llama.cpp's rounding. Usually empty.
    [[nodiscard]] std::string layout_identity() const;

    /// Frees the weights that the exact engine has packed. Nothing may run the model until restore_weights(),
    /// which throws FileChanged if the files have changed.
    void release_weights() const;
    void restore_weights() const;

    /// Only for the layers that may include llama.h.
    [[nodiscard]] llama_model* handle() const { return model_.get(); }

    /// llama.cpp's kernels read weights straight from the mapped files. An engine that uses them must call
    /// watch_files() once, and run each batch in read_mapped(). See MappingGuard::read.
    void watch_files() const;
    void read_mapped(const std::function<void()>& batch) const;

    /// Shared by all executors of the model, so that its weights are packed only once.
    [[nodiscard]] const std::shared_ptr<executor::WeightCache>& packed_weights() const {
        return packed_weights_;
    }

    /// llama.cpp keeps an unguarded list of the model's LoRA adapters, which its contexts read. Lock this
    /// shared to create a context or to decode, and exclusively to load or free an adapter while any may run.
    [[nodiscard]] std::shared_mutex& adapter_mutex() const { return *adapter_mutex_; }

private:
    LoadOptions loading_;
    std::shared_ptr<PinnedFiles> pinned_;
    std::vector<PinnedFile*> files_;
    std::shared_ptr<MappingGuard> mapping_;
    Offload offload_;
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
    Vocabulary vocabulary_;
    std::shared_ptr<executor::WeightCache> packed_weights_;
    std::unique_ptr<std::shared_mutex> adapter_mutex_ = std::make_unique<std::shared_mutex>();
};

/// Throws an `invalid` Error unless `draft` has the same tokens as `model`. One of them may have a few more,
/// as the sizes of one model family are padded differently.
void require_same_vocabulary(const Model& model, const Model& draft);

}  // namespace reprise::model
