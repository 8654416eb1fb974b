#include "engine/engines.h"

#include <llama.h>

#include <format>

#include "core/error.h"
#include "core/log.h"
#include "core/machine.h"
#include "kernels/target.h"

namespace reprise::engine {
namespace {

void require_causal(const Model& model) {
    const bool is_causal = model.metadata(model.architecture() + ".attention.causal") != "false";
    if (is_causal && !llama_model_has_encoder(model.handle()) && !llama_model_is_diffusion(model.handle()))
        return;
    throw Error(
        Fault::unsupported,
        std::format("a {} model does not generate text token by token: choose a causal language model",
                    model.architecture()));
}

std::unique_ptr<Engine> start_exact(const Model& model, const Options& options) {
    std::unique_ptr<Engine> engine = make_exact_engine(model, options);
    log::info("engine: exact, {}, on {} threads with {}",
              options.kernels ? "as --kernels asks" : "as the model is on the CPU", options.threads,
              kernels::current_target().name);
    if (options.flash_attention == false)
        log::warning("-fa off has no effect on the exact engine, which has one attention kernel");
    if (options.full_window_cache)
        log::warning("--swa-full has no effect on the exact engine, which resumes from checkpoints");
    return engine;
}

std::unique_ptr<Engine> start_library(const Model& model, const Options& options, const std::string& reason) {
    std::unique_ptr<Engine> engine = make_library_engine(model, options);
    log::info("engine: library, {}, on {}", reason, model.placement());
    if (model.cpu_layers() > 0) {
        log::warning("{} layers run on the library's CPU kernels, which are slow in this build",
                     model.cpu_layers());
    }
    return engine;
}

}  // namespace

std::unique_ptr<Engine> make_engine(const Model& model, Options options) {
    require_causal(model);
    if (options.context == 0) options.context = model.trained_context();
    if (options.threads == 0) options.threads = usable_cores();
    if (options.kernels == Kernels::library) return start_library(model, options, "as --kernels asks");
    if (model.is_on_device()) return start_library(model, options, "as the model is on a GPU");
    try {
        return start_exact(model, options);
    } catch (const Error& error) {
        if (error.fault() != Fault::unsupported) throw;
        const std::string reason =
            std::format("the exact engine cannot run this {} model: {}", model.architecture(), error.what());
        if (options.kernels) throw Error(Fault::unsupported, reason + "; use --kernels library");
        return start_library(model, options, "as " + reason);
    }
}

}  // namespace reprise::engine
