#include "model/model.h"

#include <fmt/format.h>
#include <llama.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "base/os/mapping_guard.h"
#include "base/os/pinned_file.h"
#include "base/thread_pool.h"
#include "executor/weight_cache.h"
#include "model/llama/assumptions.h"
#include "model/llama/backend.h"
#include "model/llama/cpu_weights.h"
#include "model/llama/lazy_mappings.h"
#include "model/llama/loader.h"
#include "model/shards.h"
#include "model/vocabulary/model_tokenizer.h"

namespace reprise::model {
namespace {

namespace fs = std::filesystem;

PinnedFile& pin_shard(PinnedFiles& pinned, const fs::path& path) try {
    return pinned.pin(path);
} catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    throw Error(ErrorKind::not_found, fmt::format("the model file {} does not exist: check the path, or "
                                                  "download a model with -hf OWNER/REPO",
                                                  path.string()));
}

void require_gguf(const File& file) {
    std::array<char, 4> magic{};
    const size_t count = file.read_at(0, std::as_writable_bytes(std::span(magic)));
    if (std::string_view(magic.data(), count) != "GGUF") {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is not a GGUF model: name a .gguf file, or a folder of "
                                "safetensors",
                                file.path().string()));
    }
}

std::vector<PinnedFile*> pin_shards(PinnedFiles& pinned, const fs::path& path) {
    std::vector<PinnedFile*> files;
    for (const fs::path& shard : shards_of(path))
        require_gguf(files.emplace_back(&pin_shard(pinned, shard))->file());
    return files;
}

llama_model* load_model(std::span<PinnedFile* const> files, const LoadOptions& loading,
                        const Offload& offload, MappingGuard& mapping) {
    init_llama();
    std::optional<LazyMappings> lazy;
    if (offload.gpus.empty() && !loading.uses_llama_kernels) lazy.emplace();
    return load_llama_model(files, loading, offload, &mapping);
}

/// If mlock fails, llama.cpp carries on and reports it only in its own log.
void warn_unless_lockable(uint64_t bytes) {
    rlimit limit{};
    if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= bytes) return;
    log::warning("--mlock may lock only {} of the model's {} MiB: raise `ulimit -l`", limit.rlim_cur / kMiB,
                 bytes / kMiB);
}

}  // namespace

Model::Model(const fs::path& path, Offload offload, LoadOptions loading, std::shared_ptr<PinnedFiles> pinned)
    : loading_(std::move(loading)),
      pinned_(pinned ? std::move(pinned) : std::make_shared<PinnedFiles>()),
      files_(pin_shards(*pinned_, path)),
      mapping_(std::make_shared<MappingGuard>(files_)),
      offload_(std::move(offload)),
      model_(load_model(files_, loading_, offload_, *mapping_), llama_model_free),
      vocabulary_(llama_model_get_vocab(model_.get()),
                  find_tokenizer(model_.get(), *files_.front(), *pinned_, loading_.overrides)),
      packed_weights_(std::make_shared<executor::WeightCache>(*mapping_, std::string(kMappedBufferName),
                                                              loading_.locks)) {
    mapping_->find_mappings();  // llama.cpp has unmapped what it no longer needs.
    if (loading_.locks && !loading_.is_dry) warn_unless_lockable(weight_bytes());
}

const fs::path& Model::path() const {
    return files_.front()->path();
}

PinnedFile& Model::pin(const fs::path& path) const {
    return pinned_->pin(path);
}

std::optional<std::string> Model::metadata(const std::string& key) const {
    if (const auto found = loading_.overrides.find(key); found != loading_.overrides.end())
        return to_text(found->second);
    const int32_t length = llama_model_meta_val_str(handle(), key.c_str(), nullptr, 0);
    if (length < 0) return std::nullopt;
    std::string value(static_cast<size_t>(length), '\0');
    llama_model_meta_val_str(handle(), key.c_str(), value.data(), value.size() + 1);
    return value;
}

std::string Model::architecture() const {
    return metadata("general.architecture").value_or("unknown");
}

size_t Model::trained_context() const {
    return static_cast<size_t>(llama_model_n_ctx_train(handle()));
}

size_t Model::embedding_size() const {
    return static_cast<size_t>(llama_model_n_embd(handle()));
}

uint64_t Model::parameter_count() const {
    return llama_model_n_params(handle());
}

uint64_t Model::weight_bytes() const {
    return llama_model_size(handle());
}

size_t Model::layers() const {
    return count_offloadable_layers(handle());
}

size_t Model::cpu_layers() const {
    return layers() - std::clamp(offload_.split.layers, 1UZ, layers());
}

bool Model::has_cpu_weights() const {
    return !cpu_weights(*this).empty();
}

std::string Model::placement() const {
    std::string text;
    for (const Gpu& gpu : offload_.gpus)
        text += fmt::format("{}{} ({})", text.empty() ? "" : " and ", gpu.name, gpu.description);
    if (text.empty()) return "the CPU";
    return cpu_layers() == 0 ? text : fmt::format("{}, with {} layers on the CPU", text, cpu_layers());
}

std::string Model::layout_identity() const {
    const bool is_repacked = loading_.repacks && loading_.uses_llama_kernels;
    const std::string split =
        is_on_device() ? fmt::format(" {} {}", loading_.spread.identity(), offload_.identity()) : "";
    return split + (is_repacked ? " repacked" : "");
}

void Model::release_weights() const {
    packed_weights_->release();
}

void Model::restore_weights() const {
    ThreadPool threads(usable_cores());
    packed_weights_->verify(threads);
}

void Model::watch_files() const {
    if (!mapping_->has_mappings()) return;
    for (PinnedFile* file : files_) file->watch_writes();
}

void Model::read_mapped(const std::function<void()>& batch) const {
    mapping_->read(batch);
}

void require_same_vocabulary(const Model& model, const Model& draft) {
    constexpr size_t kMaxPadding = 128;
    constexpr Token kFirstCompared = 5;  // Fine-tunes rename the control tokens before it.
    const auto refuse = [&](std::string_view difference) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("the draft model {} has another vocabulary than the model ({}): choose a smaller "
                        "model of the same family, or --spec-type ngram-simple, which needs none",
                        draft.path().string(), difference));
    };
    const Vocabulary& ours = model.vocabulary();
    const Vocabulary& theirs = draft.vocabulary();
    const size_t common = std::min(ours.size(), theirs.size());
    if (ours.type() != theirs.type()) refuse("its tokenizer is of another kind");
    if (std::max(ours.size(), theirs.size()) - common > kMaxPadding)
        refuse(fmt::format("{} tokens, not {}", theirs.size(), ours.size()));
    for (Token token = kFirstCompared; std::cmp_less(token, common); ++token) {
        const std::string_view wanted = llama_vocab_get_text(ours.handle(), token);
        const std::string_view found = llama_vocab_get_text(theirs.handle(), token);
        if (found != wanted) refuse(fmt::format("its token {} is {:?}, not {:?}", token, found, wanted));
    }
}

}  // namespace reprise::model
