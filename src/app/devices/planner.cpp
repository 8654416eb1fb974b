#include "app/devices/planner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "app/devices/fit_record.h"
#include "app/memory_limit.h"
#include "base/key.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "base/os/pinned_file.h"
#include "engine/embedding/embedder.h"
#include "model/llama/assumptions.h"
#include "model/llama/mtp.h"

namespace reprise::app {
namespace {

using model::Gpu;
using model::LayerSplit;
using Split = model::TensorSplit::Split;

/// The split that the flags alone give. It follows each GPU's size and not its free memory, so that it is the
/// same at every launch.
LayerSplit split_as_asked(std::span<const Gpu> gpus, const model::Placement& placement,
                          std::vector<float> shares) {
    if (gpus.empty()) return {};
    shares.resize(gpus.size());
    if (std::ranges::max(shares) == 0) {
        for (auto [gpu, share] : std::views::zip(gpus, shares))
            share = static_cast<float>(std::max(gpu.total_bytes / kMiB, uint64_t{1}));
    }
    const int32_t layers = placement.gpu_layers.value_or(-1);
    return {.layers = layers < 0 ? LayerSplit::kAllLayers : static_cast<size_t>(layers),
            .shares = std::move(shares)};
}

/// A draft model is small, so unless the user names its GPUs, it takes just the largest of the model's.
std::vector<Gpu> choose_draft_gpus(const ModelOptions& options, const std::vector<Gpu>& model_gpus) {
    if (options.runtime.drafts_with_mtp) return {};  // A head runs only on the CPU.
    model::Placement placement = options.draft.placement;
    placement.allows_gpu = options.placement.allows_gpu;
    if (placement.devices) return model::choose_gpus(placement, {});
    if (placement.gpu_layers == 0) return {};
    placement.devices = options.placement.devices;
    const std::vector<Gpu> gpus =
        model_gpus.empty() && placement.gpu_layers ? model::choose_gpus(placement, {}) : model_gpus;
    return gpus.empty() ? gpus : std::vector{std::ranges::max(gpus, {}, &Gpu::total_bytes)};
}

engine::EngineOptions sized_like_target(engine::EngineOptions options, const RuntimeOptions& runtime) {
    options.kernels = runtime.engine.kernels;
    options.slots = runtime.engine.slots;
    options.batch = std::min(runtime.engine.batch, runtime.batch_limit);
    return options;
}

uint64_t host_memory(const ModelOptions& options) {
    return tightest_limit(ram_limit(options.runtime.memory_limit_mib), ProcessMemory::read()).bytes;
}

}  // namespace

uint64_t size_of_file(const std::filesystem::path& path) {
    std::error_code absent;
    const uint64_t bytes = std::filesystem::file_size(path, absent);
    return absent ? 0 : bytes;
}

DevicePlanner::DevicePlanner(const ModelOptions& options, ModelPaths paths,
                             const std::shared_ptr<PinnedFiles>& pinned)
    : options_(options),
      paths_(std::move(paths)),
      gpus_(model::choose_gpus(options.placement, options.loading.spread)),
      fit_{.split = split_as_asked(gpus_, options.placement, options.loading.spread.shares),
           .context = options.runtime.engine.context},
      draft_gpus_(paths_.draft.empty() ? std::vector<Gpu>() : choose_draft_gpus(options, gpus_)),
      draft_split_(split_as_asked(draft_gpus_, options.draft.placement, {})),
      has_projector_on_gpu_(options.runtime.projector.follows_model_to_gpu) {
    const bool sizes_context = fit_.context == 0 && !options.fit.keeps_trained_context;
    const bool limits_context = !draft_gpus_.empty() || allocates_context_on_cpu(options.runtime.engine);
    if (!options.fit.is_on || (gpus_.empty() && !(sizes_context && limits_context))) return;
    if (!gpus_.empty() && options.loading.spread.split == Split::tensor) {
        log::warning("--fit has no effect, as llama.cpp cannot measure --split-mode tensor: set -c yourself");
        return;
    }
    engine::EngineOptions engine = sized_like_target(options.runtime.engine, options.runtime);
    if (!paths_.projector.empty()) engine.max_non_causal_rows = model::kMaxNonCausalRows;
    meter_ = std::make_unique<MemoryMeter>(paths_.model, options.loading, pinned, gpus_, std::move(engine),
                                           options.runtime.embeds);
    state_problem(meter_->model());
    place_companions(pinned);
    record_ = record_path(meter_->model());
    problem_.previous = read_fit_record(record_, problem_);
    solve();
}

DevicePlan DevicePlanner::plan() const {
    return {.model = model::Offload(gpus_, fit_.split, options_.loading.spread),
            .draft = model::Offload(draft_gpus_, draft_split(fit_.split), {}),
            .has_projector_on_gpu = has_projector_on_gpu_,
            .context = fit_.context};
}

bool DevicePlanner::shrink() {
    if (!meter_) return false;
    has_shrunk_ = true;
    const model::Fit failed = fit_;
    problem_ = model::with_less_memory(problem_, cost(failed));
    solve();
    return fit_ != failed;
}

void DevicePlanner::commit() {
    if (fit_.split.layers == 0) report_unused_gpus();
    if (!meter_) return;
    if (fit_.split.layers > 0 || fit_.context < problem_.wanted_context) log::info("fit: {}", describe_fit());
    // A launch that found the GPUs taken leaves the record, for when they are free again.
    if (fit_.split.layers > 0 && fit_ != problem_.previous) write_fit_record(record_, fit_);
}

void DevicePlanner::state_problem(const model::Model& model) {
    const FitOptions& fit = options_.fit;
    const model::TensorSplit& spread = options_.loading.spread;
    const engine::EngineOptions& engine = options_.runtime.engine;
    const bool wants_gpu = options_.placement.is_asked_for() || spread.is_asked_for();
    problem_ = {
        .gpus = {std::from_range, gpus_ | std::views::transform([&](auto& gpu) { return capacity_of(gpu); })},
        .layers = model.layers(),
        // Less would speed decoding up by a third at best, at the price of exact results and a long context.
        .min_layers = wants_gpu ? 1 : std::max(model.layers() / 4, 2UZ),
        .moves_experts =
            fit.moves_experts && model.metadata(model.architecture() + ".expert_count").value_or("0") != "0",
        .prefers_one_gpu = !options_.placement.devices && !spread.split && spread.shares.empty()};
    if (options_.placement.gpu_layers) problem_.gpu_layers = std::min(fit_.split.layers, model.layers());
    if (!spread.shares.empty() || spread.split == Split::row) problem_.shares = fit_.split.shares;

    const size_t asked = engine.context > 0 ? engine.context : model.trained_context();
    problem_.min_context = problem_.wanted_context = problem_.max_context = asked;
    if (engine.context > 0 || fit.keeps_trained_context) return;

    // With scaled RoPE, nothing but the context would keep a sequence to the trained length. An integrated
    // GPU's memory, like that of --no-kv-offload, is of more use to the RAM cache.
    const bool serves_crowd = fit.serves_many && engine::generates_text(model) && !engine.rope.is_scaled() &&
                              engine.offloads_kv && std::ranges::none_of(gpus_, &Gpu::is_integrated);
    const size_t padding = engine.slots * model::kCellPadding;  // Each stream is rounded up.
    size_t cells = std::min<size_t>(asked * (serves_crowd ? engine.slots : 1) + padding,
                                    std::numeric_limits<int32_t>::max());
    for (const Gpu& gpu : gpus_) cells = model::limit_kv_cells(model, gpu, cells);
    problem_.max_context = cells > padding ? cells - padding : model::kCellPadding;
    problem_.wanted_context = std::min(asked, problem_.max_context);
    problem_.min_context = std::min(std::max(fit.min_context, model::kCellPadding), problem_.wanted_context);
}

/// The draft model and the projector are placed first, and the model is fitted around them.
void DevicePlanner::place_companions(const std::shared_ptr<PinnedFiles>& pinned) {
    for (const Gpu& gpu : gpus_) memories_.push_back(gpu.handle);
    if (!gpus_.empty() && !paths_.projector.empty() && has_projector_on_gpu_) place_projector();
    if (!paths_.draft.empty() && !options_.runtime.drafts_with_mtp) place_draft(pinned);
    for (const Gpu& gpu : draft_gpus_) {
        if (std::ranges::contains(memories_, gpu.handle)) continue;
        memories_.push_back(gpu.handle);
        problem_.other_rooms.push_back(capacity_of(gpu).room());
    }
    // The rest of the host's memory is for the weights that stay there, and for the RAM cache.
    memories_.push_back(nullptr);
    problem_.other_rooms.push_back(host_memory(options_) / 2);
}

/// mtmd takes the first GPU, whatever the model is on. Not every build of it has a dry run, so its compute
/// buffers are taken to be half the size of its weights.
void DevicePlanner::place_projector() {
    const Gpu gpu = model::list_gpus().front();
    const uint64_t bytes = size_of_file(paths_.projector) / 2 * 3;
    has_projector_on_gpu_ = !options_.fit.moves_projector || bytes <= capacity_of(gpu).room() / 2;
    if (has_projector_on_gpu_) projector_bytes_[gpu.handle] = bytes;
}

void DevicePlanner::place_draft(const std::shared_ptr<PinnedFiles>& pinned) {
    draft_meter_ = std::make_unique<MemoryMeter>(
        paths_.draft, model::LoadOptions{.loads_mtp_head = true}, pinned, draft_gpus_,
        sized_like_target(options_.runtime.draft, options_.runtime), /*embeds=*/false);
    if (model::is_only_mtp_head(draft_meter_->model())) draft_split_ = {};
    if (draft_split_.layers == 0 || options_.draft.placement.is_asked_for()) return;
    const Gpu& gpu = draft_gpus_.front();
    const uint64_t bytes =
        draft_meter_->measure({.split = draft_split_, .context = problem_.min_context})[gpu.handle];
    if (bytes > capacity_of(gpu).room() / 2) draft_split_ = {};
}

model::FitProblem::Capacity DevicePlanner::capacity_of(const Gpu& gpu) const {
    const std::vector<uint64_t>& margins = options_.fit.margins_mib;
    const auto index =
        static_cast<size_t>(std::ranges::find(gpus_, gpu.handle, &Gpu::handle) - gpus_.begin());
    const uint64_t listed = index < margins.size() ? margins[index] : FitOptions::kDefaultMarginMib;
    return {.free = gpu.free_bytes, .margin = (margins.size() == 1 ? margins.front() : listed) * kMiB};
}

/// A draft model on a GPU would limit the context of a model that is on the CPU.
LayerSplit DevicePlanner::draft_split(const LayerSplit& target) const {
    return target.layers > 0 || options_.draft.placement.is_asked_for() ? draft_split_ : LayerSplit();
}

/// The context and the slots are not in its name, so that changing them keeps the split if it can.
std::filesystem::path DevicePlanner::record_path(const model::Model& model) const {
    Hasher hasher;
    hasher.text(model.architecture()).value(model.weight_bytes()).text(model.loading().spread.identity());
    for (const Gpu& gpu : gpus_) hasher.text(gpu.name).text(gpu.description).value(capacity_of(gpu).margin);
    hasher.value(problem_.gpu_layers.value_or(0)).value(problem_.min_layers);
    hasher.value(problem_.moves_experts).value(problem_.prefers_one_gpu);
    return options_.runtime.store / "placements" / to_hex(hasher.finish());
}

model::MemoryUse DevicePlanner::cost(const model::Fit& fit) {
    model::DeviceBytes use = meter_->measure(fit);
    const auto add = [&](const model::DeviceBytes& more) {
        for (const auto& [memory, bytes] : more) use[memory] += bytes;
    };
    if (draft_meter_) add(draft_meter_->measure({.split = draft_split(fit.split), .context = fit.context}));
    if (fit.split.layers > 0) add(projector_bytes_);
    // An adapter is divided as the layers are. They are small, so each GPU is charged for the whole of them.
    for (const auto& [gpu, share] : std::views::zip(gpus_, fit.split.shares)) {
        for (const model::ScaledFile& lora : options_.runtime.engine.adapters.loras)
            use[gpu.handle] += share > 0 ? size_of_file(lora.path) : 0;
    }
    return {std::from_range, memories_ | std::views::transform([&](auto* memory) { return use[memory]; })};
}

void DevicePlanner::solve() {
    fit_ = model::choose_fit(problem_, [&](const model::Fit& fit) { return cost(fit); });
    // The exact engine takes no memory ahead of time, and a GPU's limit on tensors does not bind it.
    if (options_.runtime.engine.context == 0 && std::ranges::max(cost(fit_)) == 0)
        fit_.context = meter_->model().trained_context();
}

std::string DevicePlanner::describe_fit() {
    const LayerSplit& split = fit_.split;
    const model::MemoryUse use = cost(fit_);
    std::vector<std::string> places;
    for (const auto& [gpu, share, bytes] : std::views::zip(gpus_, split.shares, use)) {
        if (share > 0)
            places.push_back(
                fmt::format("{} ({} of {} free MiB)", gpu.name, bytes / kMiB, gpu.free_bytes / kMiB));
    }
    std::string text = fmt::format("a context of {}", fit_.context);
    if (!places.empty())
        text +=
            fmt::format(", {} of {} layers on {}", split.layers, problem_.layers, fmt::join(places, " and "));
    if (places.size() > 1) text += fmt::format(", split {}", fmt::join(split.shares, ","));
    if (split.cpu_experts > 0) text += fmt::format(", the experts of {} on the CPU", split.cpu_experts);
    if (draft_meter_ && draft_split(split).layers == 0) text += ", the draft model on the CPU";
    if (!paths_.projector.empty() && !has_projector_on_gpu_) text += ", the projector on the CPU";
    if (fit_.context < problem_.wanted_context) {
        text += fmt::format("; the model allows {} tokens, and -c asks for more",
                            meter_->model().trained_context());
    }
    return text;
}

void DevicePlanner::report_unused_gpus() const {
    const model::Placement& placement = options_.placement;
    if (!gpus_.empty() && has_shrunk_) {
        log::warning("fit: the model is on the CPU, as too little memory could be allocated on the GPU");
    } else if (!gpus_.empty()) {
        const Gpu gpu = std::ranges::max(gpus_, {}, &Gpu::free_bytes);
        const std::string line = fmt::format(
            "fit: the model is on the CPU, as too little of it fits {}, which has {} MiB free and is to keep "
            "{}: lower --fit-target, or give -ngl N to put N layers there",
            gpu.name, gpu.free_bytes / kMiB, capacity_of(gpu).margin / kMiB);
        placement.is_asked_for() ? log::warning("{}", line) : log::info("{}", line);
    } else if (placement.allows_gpu && !placement.is_asked_for()) {
        for (const Gpu& gpu : model::list_gpus()) {
            log::info(
                "{0} ({1}) is an integrated GPU, and is not used unless you give -dev {0}: it may prefill "
                "faster, but only the CPU gives the same bits in every batch",
                gpu.name, gpu.description);
        }
    }
}

}  // namespace reprise::app
