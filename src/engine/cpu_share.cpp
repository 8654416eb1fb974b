#include "engine/cpu_share.h"

#include <fmt/format.h>
#include <ggml-backend.h>
#include <llama.h>

#include <algorithm>

#include "executor/executor.h"
#include "executor/packed_file.h"
#include "kernels/target.h"
#include "model/llama/cpu_weights.h"
#include "model/llama/graph_conventions.h"

namespace reprise::engine {
namespace {

/// The executor tells the CPU's nodes by their memory, which some integrated GPUs compute in too.
bool computes_in_host_memory(ggml_backend_dev_t device) {
    ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(device);
    return ggml_backend_dev_supports_buft(device, ggml_backend_cpu_buffer_type()) ||
           (pinned != nullptr && ggml_backend_dev_supports_buft(device, pinned));
}

/// For a large batch, llama.cpp sends the CPU's weights to the GPU from the model's file, while our kernels
/// read their packed copy. If RAM cannot cache both, each prefill and each answer would begin by reading the
/// disk.
bool has_room_to_offload(const model::Model& model) {
    uint64_t bytes = 0;
    for (const ggml_tensor* weight : model::cpu_weights(model)) bytes += ggml_nbytes(weight);
    return executor::weights_fit_in_memory(2 * bytes);
}

size_t share_threads(const EngineOptions& options) {
    return std::max(options.threads, options.batch_threads);
}

}  // namespace

bool CpuShare::is_needed(const model::Model& model, const EngineOptions& options) {
    if (options.kernels == Kernels::llama ||
        std::ranges::any_of(model.gpus(), computes_in_host_memory, &model::Gpu::handle))
        return false;
    return !options.offloads_kv || model.has_cpu_weights();
}

CpuShare::CpuShare(const model::Model& model, const EngineOptions& options) : model_(model) {
    if (!is_needed(model, options)) return;
    // With no LongRoPE factors of ours, all layers take those that llama.cpp gives the GPU's.
    executor_ =
        std::make_unique<executor::Executor>(share_threads(options), model::graph_conventions(),
                                             executor::KvMap(), std::vector<float>(), model.packed_weights());
    executor_->act_as_cpu_share();
    offloads_operations_ = options.offloads_operations && model.is_on_device() && has_room_to_offload(model);
}

CpuShare::~CpuShare() = default;

void CpuShare::adjust(llama_context_params& parameters) const {
    if (!executor_) return;
    parameters.n_threads = parameters.n_threads_batch = 1;  // Any others would spin on our threads' cores.
    parameters.op_offload = offloads_operations_;
    parameters.cb_eval = executor::Executor::callback;
    parameters.cb_eval_user_data = executor_.get();
}

void CpuShare::run(const std::function<void()>& compute) {
    model_.read_mapped([&] { executor_ ? executor_->run(compute) : compute(); });
}

std::string CpuShare::identity() const {
    if (!executor_) return {};
    return fmt::format(" cpu-share={},{},{}", kernels::kNumericsRevision, kernels::current_target().has_fma,
                       offloads_operations_);
}

std::string describe_cpu_share(const model::Model& model, const EngineOptions& options) {
    const bool keeps_prefill =
        options.offloads_operations && model.is_on_device() && !has_room_to_offload(model);
    return fmt::format(
        "the CPU's share runs on Reprise's kernels, on {} threads with {}{}", share_threads(options),
        kernels::current_target().name,
        keeps_prefill ? ", in prefill too, as RAM cannot also hold the copy that a GPU reads" : "");
}

}  // namespace reprise::engine
