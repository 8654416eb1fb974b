#include "engine/engines.h"

#include <fmt/format.h>
#include <llama.h>

#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "engine/embedding/embedder.h"
#include "kernels/target.h"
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

std::unique_ptr<Engine> start_exact(const model::Model& model, const EngineOptions& options) {
    for (const KvType type : {options.key_type, options.value_type}) {
        if (!has_exact_kernels(type) && !llama_model_is_recurrent(model.handle()))
            throw Error(ErrorKind::unsupported, fmt::format("its KV cache is to be of type {}", name(type)));
    }
    std::unique_ptr<Engine> engine = make_exact_engine(model, options);
    log::info("engine: exact, {}, on {} threads with {}",
              options.kernels ? "as --kernels asks" : "as the model is on the CPU", options.threads,
              kernels::current_target().name);
    warn_about_unused_options(model, options, Kernels::exact);
    return engine;
}

std::unique_ptr<Engine> start_llama_engine(const model::Model& model, const EngineOptions& options,
                                           const std::string& reason) {
    std::unique_ptr<Engine> engine = make_llama_engine(model, options);
    log::info("engine: library, {}, on {}", reason, model.placement());
    if (model.cpu_layers() > 0) {
        log::warning("{} layers run on the library's CPU kernels, which are slow in this build",
                     model.cpu_layers());
    }
    warn_about_unused_options(model, options, Kernels::llama);
    return engine;
}

}  // namespace

std::unique_ptr<Engine> make_engine(const model::Model& model, EngineOptions options) {
    require_causal(model);
    if (model::is_only_mtp_head(model)) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is only an MTP head: give it to -md, and its model to -m",
                                model.path().string()));
    }
    if (options.context == 0) options.context = model.trained_context();
    if (options.threads == 0) options.threads = usable_cores();
    if (options.kernels == Kernels::llama) return start_llama_engine(model, options, "as --kernels asks");
    if (model.is_on_device()) return start_llama_engine(model, options, "as the model is on a GPU");
    try {
        return start_exact(model, options);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported) throw;
        const std::string reason =
            fmt::format("the exact engine cannot run this {} model: {}", model.architecture(), error.what());
        if (options.kernels) throw Error(ErrorKind::unsupported, reason + "; use --kernels library");
        return start_llama_engine(model, options, "as " + reason);
    }
}

}  // namespace reprise::engine
