#include "app/check/check.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>
#include <vector>

#include "app/check/cache_trials.h"
#include "app/check/embedding_trials.h"
#include "app/check/session.h"
#include "base/os/process_memory.h"
#include "model/llama/backend.h"
#include "model/placement.h"

namespace reprise::check {
namespace {

Setup setup_of(const app::LoadedModel& loaded, const app::ModelOptions& options) {
    return {.model = loaded.name,
            .architecture = loaded.model.architecture(),
            .parameters = loaded.model.parameter_count(),
            .weight_bytes = loaded.model.weight_bytes(),
            .draft_model = loaded.draft ? loaded.draft->path().filename().string() : "",
            .adapters = options.runtime.engine.adapters.loras.size(),
            .placement = loaded.model.placement(),
            .llama_build = model::llama_build(),
            .engine = loaded.scheduler.properties()};
}

std::vector<GpuUse> gpu_use_since(const std::vector<model::Gpu>& before) {
    std::vector<GpuUse> uses;
    for (const auto& [was, is] : std::views::zip(before, model::list_gpus())) {
        uses.push_back({.name = is.name,
                        .description = is.description,
                        .total_bytes = is.total_bytes,
                        .free_bytes = is.free_bytes,
                        .taken_bytes = was.free_bytes - std::min(was.free_bytes, is.free_bytes)});
    }
    return uses;
}

}  // namespace

Report check_model(app::ModelOptions options, const ScratchStore& store, const Observer& observer) {
    const auto start = std::chrono::steady_clock::now();
    const bool has_remote = options.runtime.remote != nullptr;
    const std::vector<model::Gpu> gpus = model::list_gpus();

    Session session(std::move(options), store, observer);
    Report& report = session.report();
    report.setup = setup_of(session.loaded(), session.options());
    const bool generates = session.loaded().runtime.generates();
    const bool embeds = session.loaded().embeddings != nullptr;
    session.expect_steps((generates ? kCacheSteps : 0) + (embeds ? kEmbeddingSteps : 0));
    if (generates) try_cache(session);
    if (embeds) try_embeddings(session);

    if (session.loaded().projector) report.notes.emplace_back("Images were not tried.");
    if (has_remote) report.notes.emplace_back("The remote was not tried, as it holds real data.");
    report.memory.peak_bytes = ProcessMemory::read().peak;
    report.memory.gpus = gpu_use_since(gpus);
    report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return std::move(report);
}

}  // namespace reprise::check
