#include "app/packed_weights.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "app/models/derived_data.h"
#include "base/os/file_control.h"
#include "cache/disk/weight_folder.h"
#include "executor/packed_file.h"
#include "executor/weight_cache.h"
#include "model/stored_tensors.h"

namespace reprise::app {
namespace {

/// A WeightFolder that notes which model each file is of.
class NotingWeightFolder final : public FileCache {
public:
    NotingWeightFolder(const RuntimeOptions& options, std::filesystem::path model)
        : folder_(options.store, options.cache_weights_mib.transform(budget_bytes)),
          store_(options.store),
          model_(std::move(model)) {}

    std::optional<Entry> open(const Key& key, uint64_t bytes, const Producer& produce) override {
        std::optional<Entry> entry = folder_.open(key, bytes, produce);
        if (entry) DerivedData::note(store_, model_, DerivedData::Kind::weights, key);
        return entry;
    }

    bool recheck(Entry& entry) override { return folder_.recheck(entry); }
    void discard(const Entry& entry) override { folder_.discard(entry); }

private:
    disk::WeightFolder folder_;
    std::filesystem::path store_;
    std::filesystem::path model_;
};

bool wants_packed_file(const model::Model& model, const RuntimeOptions& options) {
    if (options.engine.kernels == engine::Kernels::llama) return false;
    if (options.cache_weights_mib) return *options.cache_weights_mib != 0;
    // There the file would hold its RAM even when no process is using it.
    if (is_ram_disk(disk::WeightFolder(options.store).path())) return false;
    // Whoever turns the disk cache off expects no large files, but would still like the model to run.
    return options.uses_cache_folder() || !executor::weights_fit_in_memory(model.weight_bytes());
}

}  // namespace

bool computes_from_mapping(const model::Model& model, const RuntimeOptions& options) {
    return model.loading().maps &&
           (options.engine.kernels == engine::Kernels::llama || wants_packed_file(model, options));
}

void keep_packed_weights(const model::Model& model, const RuntimeOptions& options) {
    if (!wants_packed_file(model, options)) return;
    std::vector<executor::StoredTensor> tensors = model::packable_tensors(model);
    if (tensors.empty()) return;
    auto folder = std::make_unique<NotingWeightFolder>(options, model.path());
    model.packed_weights()->use_file(
        std::make_unique<executor::PackedFile>(std::move(tensors), std::move(folder)));
}

}  // namespace reprise::app
