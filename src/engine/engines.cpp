#include "engine/engines.h"

#include <fmt/format.h>
#include <llama.h>

#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "engine/check_records.h"
#include "engine/cpu_share.h"
#include "engine/embedding/embedder.h"
#include "kernels/target.h"
#include "model/llama/architectures.h"
#include "model/llama/backend.h"
#include "model/llama/mtp.h"

namespace reprise::engine {
namespace {

void require_causal(const model::Model& model) {
    if (generates_text(model)) return;
    throw Error(
        ErrorKind::unsupported,
        fmt::format("a {} model does not generate text token by token: choose a causal language model, "
                    "or serve this one with --embeddings or --reranking",
                    model.architecture()));
}

void warn_about_unused_options(const model::Model& model, const EngineOptions& options, Kernels kernels) {
    const auto report = [](std::string_view flag, std::string_view reason) {
        log::warning("{} has no effect, as {}", flag, reason);
    };
    if (llama_model_is_recurrent(model.handle())) {
        constexpr std::string_view kReason = "this model has no attention";
        if (options.key_type != KvType::f16) report("--cache-type-k", kReason);
        if (options.value_type != KvType::f16) report("--cache-type-v", kReason);
        if (options.flash_attention) report("--flash-attn", kReason);
    } else if (kernels == Kernels::exact && options.flash_attention == false) {
        report("--flash-attn off", "the exact engine has one attention kernel");
    }
    if (!options.full_window_cache) return;
    if (llama_model_n_swa(model.handle()) == 0) {
        report("--swa-full", "this model has no sliding window");
    } else if (kernels == Kernels::exact) {
        report("--swa-full", "the exact engine resumes from checkpoints");
    }
}

bool needs_self_check(const model::Model& model) {
    return !model::is_tested_build() || !model::is_tested_architecture(model.architecture());
}

/// What a check of our kernels depends on, besides the model and the builds.
std::string kernel_settings(const model::Model& model, const EngineOptions& options) {
    return fmt::format("{} {} {} {}{}{}", options.slots, kernels::current_target().name,
                       name(options.key_type), name(options.value_type), options.rope.identity(),
                       model::identity_of(model.loading().overrides));
}

void require_sound_exact_engine(const model::Model& model, const EngineOptions& options,
                                const std::filesystem::path& checks) {
    const std::string subject = "exact " + kernel_settings(model, options);
    const CheckResult result =
        check_once(checks, model, subject, [&] { return check_exact_engine(model, options); });
    if (result.allows_use()) return;
    log::warning("the exact engine did not pass the self-check on this model: {}", result.details);
    throw Error(ErrorKind::unsupported, "it did not pass the self-check");
}

bool is_cpu_share_sound(const model::Model& model, const EngineOptions& options,
                        const std::filesystem::path& checks) {
    const std::string subject = fmt::format("share {} {}{} {}", kernel_settings(model, options),
                                            model.placement(), model.layout_identity(), options.offloads_kv);
    const CheckResult result =
        check_once(checks, model, subject, [&] { return check_cpu_share(model, options); });
    if (!result.allows_use())
        log::warning("the CPU's share runs on llama.cpp's kernels, as ours did not pass the self-check: {}",
                     result.details);
    return result.allows_use();
}

/// Falls back on caching state whole, for which nothing is assumed about its layout.
std::unique_ptr<Engine> make_sound_llama_engine(const model::Model& model, EngineOptions options,
                                                const std::filesystem::path& checks) {
    const auto check = [&](Engine& engine) {
        const std::string subject = fmt::format("{} {}", engine.traits().build, engine.traits().settings);
        return check_once(checks, model, subject, [&] { return check_cached_state(model, engine); });
    };
    std::unique_ptr<Engine> engine = make_llama_engine(model, options);
    if (!engine->traits().whole_sequence_checkpoints) {
        const CheckResult paged = check(*engine);
        if (paged.allows_use()) return engine;
        log::warning("caching this model's state in pages did not pass the self-check: {}", paged.details);
        engine.reset();  // A GPU may not have room for two.
        options.whole_sequence_records = true;
        engine = make_llama_engine(model, options);
    }
    const CheckResult whole = check(*engine);
    if (whole.status != CheckResult::Status::failed) return engine;
    throw Error(
        ErrorKind::unsupported,
        fmt::format("this build of llama.cpp does not restore the state of this {} model ({}): name another "
                    "build with REPRISE_LLAMA_PREFIX",
                    model.architecture(), whole.details));
}

std::unique_ptr<Engine> start_exact(const model::Model& model, const EngineOptions& options,
                                    const std::filesystem::path& checks) {
    for (const KvType type : {options.key_type, options.value_type}) {
        if (!has_exact_kernels(type) && !llama_model_is_recurrent(model.handle()))
            throw Error(ErrorKind::unsupported, fmt::format("its KV cache is to be of type {}", name(type)));
    }
    if (model::needs_separate_streams(model)) throw Error(ErrorKind::unsupported, "its attention is sparse");
    if (needs_self_check(model)) require_sound_exact_engine(model, options, checks);
    std::unique_ptr<Engine> engine = make_exact_engine(model, options);
    log::info("engine: exact, {}, on {} threads with {}",
              options.kernels ? "as --kernels asks" : "as the model is on the CPU", options.threads,
              kernels::current_target().name);
    warn_about_unused_options(model, options, Kernels::exact);
    return engine;
}

std::unique_ptr<Engine> start_llama_engine(const model::Model& model, EngineOptions options,
                                           const std::filesystem::path& checks, const std::string& reason) {
    if (CpuShare::is_needed(model, options) && needs_self_check(model) &&
        !is_cpu_share_sound(model, options, checks))
        options.kernels = Kernels::llama;
    std::unique_ptr<Engine> engine = needs_self_check(model) ? make_sound_llama_engine(model, options, checks)
                                                             : make_llama_engine(model, options);
    log::info("engine: library, {}, on {}", reason, model.placement());
    if (CpuShare::is_needed(model, options)) {
        log::info("{}", describe_cpu_share(model, options));
    } else if (model.has_cpu_weights() &&
               model::is_tested_build()) {  // The package has no vector instructions.
        log::warning("{} run on the library's CPU kernels, which are slow in this build",
                     model.cpu_layers() > 0 ? fmt::format("{} layers", model.cpu_layers()) : "some tensors");
    }
    warn_about_unused_options(model, options, Kernels::llama);
    return engine;
}

}  // namespace

std::unique_ptr<Engine> make_engine(const model::Model& model, EngineOptions options,
                                    const std::filesystem::path& checks) {
    require_causal(model);
    if (model::is_only_mtp_head(model)) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is only an MTP head: give it to -md, and its model to -m",
                                model.path().string()));
    }
    if (options.context == 0) options.context = model.trained_context();
    if (options.threads == 0) options.threads = usable_cores();
    if (options.kernels == Kernels::llama)
        return start_llama_engine(model, options, checks, "as --kernels asks");
    if (model.is_on_device()) return start_llama_engine(model, options, checks, "as the model is on a GPU");
    try {
        return start_exact(model, options, checks);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported) throw;
        const std::string reason =
            fmt::format("the exact engine cannot run this {} model: {}", model.architecture(), error.what());
        if (options.kernels) throw Error(ErrorKind::unsupported, reason + "; use --kernels library");
        // Our kernels can still compute the graph if only the type of the KV cache is beyond our pages.
        if (has_exact_kernels(options.key_type) && has_exact_kernels(options.value_type))
            options.kernels = Kernels::llama;
        return start_llama_engine(model, options, checks, "as " + reason);
    }
}

}  // namespace reprise::engine
