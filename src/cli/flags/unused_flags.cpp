#include <fmt/format.h>

#include <initializer_list>
#include <string_view>

#include "base/log.h"
#include "cli/flags/flag_groups.h"

namespace reprise::cli {
namespace {

void report_capped_context(const Options& options, const scheduler::EngineProperties& properties) {
    const size_t context = properties.context;
    if (properties.is_context_limited_by_memory) return;  // Loading has said so.
    if (context >= options.runtime.engine.context || !options.given.contains("--ctx-size")) return;
    log::warning(
        "--ctx-size {} exceeds the context that the model was trained on, so each request is capped at {} "
        "tokens",
        options.runtime.engine.context, context);
}

template <class Report>
void report_unused_weight_flags(const Options& options, const model::Model& model, const Report& report) {
    if (!model.is_on_device()) {
        report({"--split-mode", "--tensor-split", "--main-gpu", "--override-tensor", "--cpu-moe",
                "--n-cpu-moe", "--no-kv-offload", "--no-op-offload", "--no-host"},
               "the whole model is on the CPU");
    }
    if (options.loading.uses_llama_kernels) {
        report({"--cache-weights"}, "only Reprise's kernels have packed weights");
    } else {
        constexpr std::string_view kPacked =
            "weights are packed out of the mapped file unless --kernels is library";
        report({"--repack", "--no-repack"}, kPacked);
        if (model.has_cpu_weights()) report({"--direct-io"}, kPacked);
        if (!model.has_cpu_weights() && !options.draft.model)
            report({"--cache-weights"}, "the whole model is on a GPU");
    }
    if (!options.loading.maps) report({"--cache-weights"}, "memory mapping is off");
}

}  // namespace

void warn_of_unused_model_flags(const Options& options, const model::Model& model,
                                const app::Runtime& runtime) {
    auto unreported = options.given;
    const auto report = [&](std::initializer_list<const char*> flags, std::string_view reason) {
        for (const char* flag : flags) {
            if (unreported.erase(flag) > 0) log::warning("{} has no effect, as {}", flag, reason);
        }
    };
    const auto report_placing = [&](std::string_view reason) {
        report({"--checkpoint-min-step", "--prefix-pin", "--no-prefix-pin", "--prefix-min-gain",
                "--prefix-slots"},
               reason);
    };
    const auto report_all = [&](std::string_view reason) {
        report_placing(reason);
        report({"--ctx-checkpoints"}, reason);
    };

    report_capped_context(options, runtime.scheduler().properties());
    report_unused_weight_flags(options, model, report);
    if (runtime.scheduler().properties().engine == "exact") {
        report({"--threads-batch"}, "the exact engine has one set of threads");
        report({"--prefix-grid"}, "the exact engine gives the cold answer from any token");
    }
    if (!options.runtime.embeds)
        report({"--pooling", "--embd-normalize", "--attention"}, "--embeddings is off");
    if (!runtime.generates()) {
        constexpr std::string_view kReason = "an encoder has no slots and keeps no state";
        report({"--parallel", "--cache-ram", "--cache-disk", "--cache-type-k", "--cache-type-v"}, kReason);
        report_all(kReason);
    }
    report({"--kv-unified"}, "requests always share one context");
    const model::AdapterOptions& adapters = options.runtime.engine.adapters;
    if (adapters.loras.empty()) report({"--lora-init-without-apply"}, "no --lora is given");
    if (adapters.control_vectors.empty())
        report({"--control-vector-layer-range"}, "no --control-vector is given");
    if (!options.defaults.shifts_context) report({"--keep"}, "--context-shift is off");

    const scheduler::CheckpointOptions& checkpoints = options.runtime.scheduler.checkpoints;
    if (checkpoints.max_pins == 0) {
        constexpr std::string_view kReason = "--prefix-slots 0 turns the cache off";
        unreported.erase("--prefix-slots");
        report({"--cache-ram", "--cache-disk"}, kReason);
        report_all(kReason);
    }
    if (options.runtime.cache_ram_mib == 0 && options.runtime.cache_disk_mib == 0 && !options.runtime.remote)
        report_all("the cache has neither RAM nor disk");
    if (!runtime.needs_checkpoints())
        report_all("this model resumes at any token, without checkpoints or pins");
    if (checkpoints.max_on_path == 0) report_placing("--ctx-checkpoints is 0");
    if (!checkpoints.pinning) report({"--prefix-min-gain"}, "pinning is off");

    const size_t step = runtime.scheduler().properties().checkpoint_step;
    if (step == 0) report({"--checkpoint-min-step"}, "this model's state is cached whole");
    if (step > checkpoints.min_step)
        report({"--checkpoint-min-step"},
               fmt::format("this model's checkpoints are worth their room only every {} tokens", step));
}

}  // namespace reprise::cli
