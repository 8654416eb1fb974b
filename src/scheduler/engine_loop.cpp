#include "scheduler/engine_loop.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <ranges>
#include <utility>

#include "cache/disk/disk_cache.h"

namespace reprise::scheduler {
namespace {

/// After this long without work, deferred checkpoints are written to disk.
constexpr std::chrono::seconds kIdleTime{5};

/// The share of the RAM budget for image embeddings, which are far smaller than their KV state.
uint64_t image_bytes(const SchedulerOptions& options) {
    return options.projector == nullptr ? 0 : options.ram_bytes / 16;
}

SchedulerOptions without_image_bytes(SchedulerOptions options) {
    if (options.state_bytes) *options.state_bytes -= image_bytes(options);
    options.ram_bytes -= image_bytes(options);
    return options;
}

}  // namespace

Error shutting_down() {
    return {ErrorKind::unavailable, "the server is shutting down: send the request again"};
}

void check_slot(const EngineProperties& properties, size_t slot) {
    if (slot < properties.slots) return;
    throw Error(ErrorKind::invalid,
                fmt::format("there is no slot {}: id_slot goes from 0 to {}", slot, properties.slots - 1));
}

EngineLoop::EngineLoop(engine::Engine& engine, disk::DiskCache* disk_cache, const SchedulerOptions& options,
                       const DraftModel& draft)
    : engine_(engine),
      disk_cache_(disk_cache),
      draft_disk_cache_(draft.disk_cache),
      options_(options),
      image_memory_(options.memory, image_bytes(options)),
      image_encoder_(options.projector == nullptr
                         ? nullptr
                         : std::make_unique<ImageEncoder>(*options.projector, image_bytes(options),
                                                          [tasks = tasks_] { tasks->post([] {}); })),
      scheduler_(engine, disk_cache, without_image_bytes(options),
                 {.now = [] { return std::chrono::steady_clock::now(); },
                  .post = [tasks = tasks_](
                              std::move_only_function<void()> callback) { tasks->post(std::move(callback)); },
                  .publish =
                      [this](const SchedulerStats& stats, const std::vector<Slot>& slots) {
                          const std::scoped_lock lock(status_mutex_);
                          stats_ = stats;
                          slots_ = slots;
                      },
                  .image_encoder = image_encoder_.get(),
                  .await_callback = [this](Time deadline) { return tasks_->wait_until(deadline); }},
                 draft),
      properties_{.engine = engine.traits().name,
                  .context = scheduler_.model_context().sequence_context(),
                  .total_context =
                      std::min(engine.traits().context, scheduler_.model_context().memory.longest_sequence()),
                  .slots = engine.traits().slots,
                  .exact = engine.traits().exact,
                  .prefix_grid = engine.traits().prefix_grid,
                  .has_draft = draft.engine != nullptr,
                  .checkpoint_step = scheduler_.model_context().checkpoint_step(),
                  .ram_budget = scheduler_.model_context().has_cache() ? options.ram_bytes : 0,
                  .disk_budget = disk_cache == nullptr ? 0 : disk_cache->budget(),
                  .memory_limit = options.memory->limit(),
                  .state_budget = scheduler_.model_context().memory.state_bytes(),
                  .is_context_limited_by_memory = scheduler_.model_context().memory.longest_sequence() <=
                                                  engine.traits().sequence_context()},
      thread_([this] { loop(); }) {}

EngineLoop::~EngineLoop() {
    stop();
}

SchedulerStats EngineLoop::stats() const {
    const std::scoped_lock lock(status_mutex_);
    SchedulerStats stats = stats_;
    stats.waiting += submitted_.size();
    stats.disk_bytes = disk_cache_ == nullptr ? 0 : disk_cache_->bytes();
    if (image_encoder_) {
        const ImageEncoder::Stats images = image_encoder_->stats();
        stats.image_encodes = images.tiles;
        stats.image_seconds = images.seconds;
        stats.ram_bytes += images.bytes;
    }
    return stats;
}

std::vector<Slot> EngineLoop::slots() const {
    const std::scoped_lock lock(status_mutex_);
    return slots_;
}

void EngineLoop::check_tokens(TokenSpan tokens, std::span<const model::ImageRef> images) const {
    const engine::EngineTraits& traits = engine_.traits();
    if (tokens.size() >= properties_.context) throw ContextOverflow(tokens.size(), properties_.context);
    const ImageSpans spans(tokens, images);
    for (const auto [index, token] : std::views::enumerate(tokens)) {
        if (token >= 0 ? std::cmp_less(token, traits.vocabulary) : spans.covers(index)) continue;
        throw Error(ErrorKind::invalid,
                    fmt::format("the prompt has the token {}, but the model's are 0 to {}", token,
                                traits.vocabulary - 1));
    }
}

RequestHandle EngineLoop::submit(Request request) {
    if (request.prompt.empty())
        throw Error(ErrorKind::invalid, "the prompt is empty: send at least one token");
    check_tokens(request.prompt, request.images);
    if (request.slot) check_slot(properties_, *request.slot);
    return enqueue(std::move(request), std::nullopt);
}

RequestHandle EngineLoop::enqueue(Request request, std::optional<RequestState::InternalRequest> internal) {
    const std::string tenant = request.tenant;
    auto channel = std::make_shared<EventChannel>();
    auto state = std::make_shared<RequestState>(scheduler_.model_context(), std::move(request), channel,
                                                std::move(internal));
    {
        const std::scoped_lock lock(status_mutex_);
        if (stats_.waiting_by_tenant[tenant] + submitted_.count(tenant) >= options_.max_waiting) {
            throw Error(ErrorKind::unavailable,
                        fmt::format("the queue is full ({} requests): send the request again in a moment",
                                    options_.max_waiting));
        }
        submitted_.insert(tenant);
    }
    const bool is_posted = tasks_->post([this, tenant, state = std::move(state)]() mutable {
        scheduler_.enqueue(std::move(state));
        const std::scoped_lock lock(status_mutex_);
        submitted_.erase(submitted_.find(tenant));
        ++stats_.waiting;
        ++stats_.waiting_by_tenant[tenant];
    });
    if (!is_posted) throw shutting_down();
    return RequestHandle(channel);
}

bool EngineLoop::between_batches(const std::function<void()>& action) {
    std::packaged_task<void()> callback(action);
    std::future<void> done = callback.get_future();
    if (!tasks_->post(std::move(callback))) return false;
    done.get();
    return true;
}

void EngineLoop::flush_disk_caches() {
    for (disk::DiskCache* disk_cache : {disk_cache_, draft_disk_cache_}) {
        if (disk_cache != nullptr) disk_cache->flush();
    }
}

std::vector<CachedLength> EngineLoop::locate(const std::string& tenant, std::span<const TokenSpan> prompts) {
    const CacheScope scope{.tenant = tenant, .adapters = adapters().resolve(tenant, {})};
    std::vector<CachedLength> lengths(prompts.size());
    const bool has_run = between_batches([&] {
        const cache::PrefixTree& ram = scheduler_.model_context().tiers.ram();
        for (size_t i = 0; i < prompts.size(); ++i) lengths[i].ram = ram.resumable(scope, prompts[i]);
    });
    if (!has_run) throw shutting_down();
    if (disk_cache_ == nullptr) return lengths;
    disk_cache_->flush();
    for (size_t i = 0; i < prompts.size(); ++i) lengths[i].disk = disk_cache_->resumable(scope, prompts[i]);
    return lengths;
}

cache::Outline EngineLoop::outline(const std::string& tenant) {
    cache::Outline outline;
    const bool has_run = between_batches([&] {
        ModelContext& model_context = scheduler_.model_context();
        outline = model_context.tiers.ram().outline(tenant);
        if (model_context.draft) outline.bytes += model_context.draft->tiers.ram().outline(tenant).bytes;
    });
    if (!has_run) throw shutting_down();
    return outline;
}

void EngineLoop::claim_document(const Request& prefill) {
    const CacheScope scope{.tenant = prefill.tenant, .adapters = adapters().resolve(prefill.tenant, {})};
    for (DocumentSpan& span : document_spans(prefill, prefill.prompt.size())) {
        DocumentClaim claim{.tenant = prefill.tenant, .tokens = prefill.prompt, .span = std::move(span)};
        tasks_->post([this, scope, claim = std::move(claim)] { scheduler_.claim_document(scope, claim); });
    }
}

void EngineLoop::remove_state(const std::function<void()>& removal) {
    // A loop that is stopping writes all its state out, and the caller must purge the disk after that.
    if (!between_batches(removal)) stop();
    flush_disk_caches();
}

void EngineLoop::forget_document(const Invalidation& invalidation) {
    remove_state([&] { scheduler_.forget(invalidation); });
}

void EngineLoop::clear_ram(const std::string& tenant) {
    remove_state([&] { scheduler_.clear(tenant); });
}

MemoryBudget::Charge EngineLoop::reserve_memory(uint64_t bytes) {
    MemoryBudget::Charge charge(options_.memory, std::min(bytes, properties_.state_budget));
    between_batches([&] { scheduler_.trim_ram(); });
    return charge;
}

int64_t EngineLoop::disk_epoch() {
    return disk_cache_ == nullptr ? 0 : disk_cache_->epoch();
}

void EngineLoop::stop() {
    std::call_once(stopped_, [&] {
        tasks_->close();
        thread_.join();
    });
}

void EngineLoop::loop() {
    wait_for_work();
    while (tasks_->run_pending()) {
        if (!scheduler_.step()) wait_for_work();
    }
    scheduler_.interrupt_all(shutting_down());
    for (ModelContext* model_context : scheduler_.model_context().with_draft()) model_context->tiers.close();
}

void EngineLoop::wait_for_work() {
    if (tasks_->wait_until(std::chrono::steady_clock::now() + kIdleTime)) return;
    for (ModelContext* model_context : scheduler_.model_context().with_draft())
        model_context->tiers.save_checkpoints();
    tasks_->wait();
}

}  // namespace reprise::scheduler
