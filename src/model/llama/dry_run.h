#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "model/placement.h"

struct llama_context_params;
struct llama_model;

namespace reprise::model {

class Model;

/// Bytes by GPU. The host's are under null.
using DeviceBytes = std::map<ggml_backend_device*, uint64_t>;

/// A model as llama.cpp would place it, to learn what memory that takes. No weight is read or allocated.
class DryRun {
public:
    /// `model` only supplies its files and options, and may be dry itself. Throws as loading it would.
    DryRun(const Model& model, Offload offload);

    struct Measurement {
        DeviceBytes weights;
        DeviceBytes context;  ///< The KV cache, recurrent state and compute buffers.
    };

    /// Throws an Error if llama.cpp cannot make such a context. It does allocate recurrent state, so that
    /// may be for lack of memory: see take_allocation_failure().
    [[nodiscard]] Measurement measure(const llama_context_params& parameters) const;

private:
    Offload offload_;
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
};

/// About the most KV cells, up to `cells`, whose keys `gpu` can hold in the one tensor that a layer has for
/// them. Some GPUs limit a tensor's size, and llama.cpp aborts beyond that, even in a dry run.
size_t limit_kv_cells(const Model& model, const Gpu& gpu, size_t cells);

}  // namespace reprise::model
