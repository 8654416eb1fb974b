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
    /// Loads a file, or a split model by any of its parts. Throws an Error that says what is wrong with it.
    /// Its files, and those of its adapters and projector, are opened through `pinned` if that is given.
    explicit Model(const std::filesystem::path& path, const Placement& placement = {},
                   LoadOptions loading = {}, std::shared_ptr<PinnedFiles> pinned = nullptr);

    [[nodiscard]] const LoadOptions& loading() const { return loading_; }

    /// The name that the file, or its first part, had when it was opened.
    [[nodiscard]] const std::filesystem::path& path() const;

    /// The file, or the parts in order.
    [[nodiscard]] std::span<PinnedFile* const> files() const { return files_; }

    /// Opens a file that goes with the model, such as an adapter. Only while one thread sets the model up.
    [[nodiscard]] PinnedFile& pin(const std::filesystem::path& path) const;

    [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

    /// A GGUF metadata value that is no array, as text, or what overrides it.
    [[nodiscard]] std::optional<std::string> metadata(const std::string& key) const;

    [[nodiscard]] std::string architecture() const;
    [[nodiscard]] size_t trained_context() const;
    [[nodiscard]] size_t embedding_size() const;
    [[nodiscard]] uint64_t parameter_count() const;
    [[nodiscard]] uint64_t weight_bytes() const;

    [[nodiscard]] bool is_on_device() const { return !devices_.empty(); }
    [[nodiscard]] size_t cpu_layers() const;

    /// Where the layers are, in words.
    [[nodiscard]] std::string placement() const;

    /// What else of how the weights lie in memory can change llama.cpp's rounding. Mostly empty.
    [[nodiscard]] std::string layout_identity() const;

    /// Gives back the memory of the weights that the exact engine has packed. Nothing may run the model
    /// until they are restored, which throws FileChanged if the files have.
    void release_weights() const;
    void restore_weights() const;

    /// For this layer's use only.
    [[nodiscard]] llama_model* handle() const { return model_.get(); }

    /// llama.cpp's kernels read weights straight from the mapped files. Whoever uses them calls
    /// watch_files() once, and runs each batch in read_mapped(). See MappingGuard::read.
    void watch_files() const;
    void read_mapped(const std::function<void()>& batch) const;

    /// For all executors that run the model, so that its weights are packed once.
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
    std::vector<ggml_backend_device*> devices_;
    int32_t gpu_layers_;  ///< Less than zero means all.
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
    Vocabulary vocabulary_;
    std::shared_ptr<executor::WeightCache> packed_weights_;
    std::unique_ptr<std::shared_mutex> adapter_mutex_ = std::make_unique<std::shared_mutex>();
};

/// Throws an `invalid` Error unless `draft` means the same by each token as `model` does. One of them may
/// have a few tokens more, as sizes of one family are padded differently.
void require_same_vocabulary(const Model& model, const Model& draft);

}  // namespace reprise::model
