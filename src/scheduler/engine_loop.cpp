#include "scheduler/engine_loop.h"

#include <chrono>
#include <format>
#include <future>
#include <ranges>
#include <utility>

#include "cache/disk/disk_cache.h"

namespace reprise::scheduler {
namespace {

/// After this long without a request, the checkpoints that were put off go to disk.
constexpr std::chrono::seconds kIdleTime{5};

/// The share of RAM's budget that holds encoded images. Their rows are far smaller than their state.
uint64_t image_bytes(const Options& options) {
    return options.projector == nullptr ? 0 : options.ram_bytes / 16;
}

Options less_image_bytes(Options options) {
    options.ram_bytes -= image_bytes(options);
    return options;
}

}  // namespace

Error shutting_down() {
    return {Fault::unavailable, "the server is shutting down: send the request again"};
}

Scheduler::Scheduler(engine::Engine& engine, store::Archive* archive, const Options& options,
                     const DraftModel& draft)
    : engine_(engine),
      archive_(archive),
      draft_archive_(draft.archive),
      options_(options),
      image_encoder_(options.projector == nullptr
                         ? nullptr
                         : std::make_unique<ImageEncoder>(*options.projector, image_bytes(options),
                                                          [inbox = inbox_] { inbox->post([] {}); })),
      dispatcher_(engine, archive, less_image_bytes(options),
                  {.now = [] { return std::chrono::steady_clock::now(); },
                   .post = [inbox = inbox_](
                               std::move_only_function<void()> letter) { inbox->post(std::move(letter)); },
                   .publish =
                       [this](const Usage& usage, const std::vector<Slot>& slots) {
                           const std::scoped_lock lock(status_mutex_);
                           usage_ = usage;
                           slots_ = slots;
                       },
                   .image_encoder = image_encoder_.get()},
                  draft),
      properties_{.engine = engine.traits().name,
                  .context = engine.traits().sequence_context(),
                  .total_context = engine.traits().context,
                  .slots = engine.traits().slots,
                  .exact = engine.traits().exact,
                  .has_draft = draft.engine != nullptr,
                  .checkpoint_step = dispatcher_.workplace().checkpoint_step(),
                  .ram_budget = dispatcher_.workplace().has_cache() ? options.ram_bytes : 0,
                  .disk_budget = archive == nullptr ? 0 : archive->budget()},
      thread_([this] { loop(); }) {}

Scheduler::~Scheduler() {
    stop();
}

Usage Scheduler::usage() const {
    const std::scoped_lock lock(status_mutex_);
    Usage usage = usage_;
    usage.waiting += submitted_.size();
    usage.disk_bytes = archive_ == nullptr ? 0 : archive_->bytes();
    if (image_encoder_) {
        const ImageEncoder::Figures images = image_encoder_->figures();
        usage.image_encodes = images.tiles;
        usage.image_seconds = images.seconds;
        usage.ram_bytes += images.bytes;
    }
    return usage;
}

std::vector<Slot> Scheduler::slots() const {
    const std::scoped_lock lock(status_mutex_);
    return slots_;
}

void Scheduler::check_tokens(TokenSpan tokens, std::span<const engine::ImageRef> images) const {
    const engine::Traits& traits = engine_.traits();
    if (tokens.size() >= properties_.context) throw ContextOverflow(tokens.size(), properties_.context);
    const ImageSpans spans(tokens, images);
    for (const auto [index, token] : std::views::enumerate(tokens)) {
        if (token >= 0 ? std::cmp_less(token, traits.vocabulary) : spans.covers(index)) continue;
        throw Error(Fault::invalid, std::format("the prompt has the token {}, but the model's are 0 to {}",
                                                token, traits.vocabulary - 1));
    }
}

void Scheduler::check_slot(size_t slot) const {
    if (slot < properties_.slots) return;
    throw Error(Fault::invalid,
                std::format("there is no slot {}: id_slot goes from 0 to {}", slot, properties_.slots - 1));
}

Job Scheduler::submit(Request request) {
    if (request.prompt.empty()) throw Error(Fault::invalid, "the prompt is empty: send at least one token");
    check_tokens(request.prompt, request.images);
    if (request.slot) check_slot(*request.slot);
    return enqueue(std::move(request), std::nullopt);
}

Job Scheduler::enqueue(Request request, std::optional<Task::Errand> errand) {
    const std::string tenant = request.tenant;
    auto channel = std::make_shared<Channel>();
    auto task =
        std::make_shared<Task>(dispatcher_.workplace(), std::move(request), channel, std::move(errand));
    {
        const std::scoped_lock lock(status_mutex_);
        if (usage_.waiting_by_tenant[tenant] + submitted_.count(tenant) >= options_.most_waiting) {
            throw Error(Fault::unavailable,
                        std::format("the queue is full ({} requests): send the request again in a moment",
                                    options_.most_waiting));
        }
        submitted_.insert(tenant);
    }
    const bool is_posted = inbox_->post([this, tenant, task = std::move(task)]() mutable {
        dispatcher_.enqueue(std::move(task));
        const std::scoped_lock lock(status_mutex_);
        submitted_.erase(submitted_.find(tenant));
        ++usage_.waiting;
        ++usage_.waiting_by_tenant[tenant];
    });
    if (!is_posted) throw shutting_down();
    return Job(channel);
}

bool Scheduler::between_batches(const std::function<void()>& action) {
    std::packaged_task<void()> letter(action);
    std::future<void> done = letter.get_future();
    if (!inbox_->post(std::move(letter))) return false;
    done.get();
    return true;
}

void Scheduler::flush_archives() {
    for (store::Archive* archive : {archive_, draft_archive_}) {
        if (archive != nullptr) archive->flush();
    }
}

std::vector<Holding> Scheduler::locate(const std::string& tenant, std::span<const TokenSpan> prompts) {
    const Scope scope{.tenant = tenant, .adapters = adapters().resolve(tenant, {})};
    std::vector<Holding> holdings(prompts.size());
    const bool has_looked = between_batches([&] {
        const cache::PrefixTree& ram = dispatcher_.workplace().tiers.ram();
        for (size_t i = 0; i < prompts.size(); ++i) holdings[i].ram = ram.resumable(scope, prompts[i]);
    });
    if (!has_looked) throw shutting_down();
    if (archive_ == nullptr) return holdings;
    archive_->flush();
    for (size_t i = 0; i < prompts.size(); ++i) holdings[i].disk = archive_->resumable(scope, prompts[i]);
    return holdings;
}

cache::Outline Scheduler::outline(const std::string& tenant) {
    cache::Outline made;
    const bool has_looked = between_batches([&] {
        Workplace& workplace = dispatcher_.workplace();
        made = workplace.tiers.ram().outline(tenant);
        if (workplace.draft) made.bytes += workplace.draft->tiers.ram().outline(tenant).bytes;
    });
    if (!has_looked) throw shutting_down();
    return made;
}

void Scheduler::claim_document(const Request& reading) {
    const Scope scope{.tenant = reading.tenant, .adapters = adapters().resolve(reading.tenant, {})};
    for (DocumentSpan& span : document_spans(reading, reading.prompt.size())) {
        Claim claim{.tenant = reading.tenant, .tokens = reading.prompt, .span = std::move(span)};
        inbox_->post([this, scope, claim = std::move(claim)] { dispatcher_.claim_document(scope, claim); });
    }
}

void Scheduler::forget_document(const Retirement& retirement) {
    between_batches([&] { dispatcher_.forget(retirement); });
    flush_archives();
}

void Scheduler::clear_ram(const std::string& tenant) {
    between_batches([&] { dispatcher_.clear(tenant); });
    flush_archives();
}

int64_t Scheduler::disk_epoch() {
    return archive_ == nullptr ? 0 : archive_->epoch();
}

void Scheduler::stop() {
    std::call_once(stopped_, [&] {
        {
            const std::scoped_lock lock(inbox_->mutex);
            inbox_->is_closed = true;
        }
        inbox_->arrived.notify_one();
        thread_.join();
    });
}

bool Scheduler::Inbox::post(std::move_only_function<void()> letter) {
    const std::scoped_lock lock(mutex);
    if (is_closed) return false;
    letters.push_back(std::move(letter));
    arrived.notify_one();
    return true;
}

void Scheduler::loop() {
    for (bool is_busy = false; read_inbox(!is_busy);) is_busy = dispatcher_.step();
    dispatcher_.interrupt_all(shutting_down());
    for (Workplace* workplace : dispatcher_.workplace().with_draft()) workplace->tiers.close();
}

/// False once the inbox is closed.
bool Scheduler::read_inbox(bool waits) {
    std::unique_lock lock(inbox_->mutex);
    const auto has_news = [&] { return !inbox_->letters.empty() || inbox_->is_closed; };
    if (waits && !inbox_->arrived.wait_for(lock, kIdleTime, has_news)) {
        lock.unlock();
        for (Workplace* workplace : dispatcher_.workplace().with_draft()) workplace->tiers.save_checkpoints();
        lock.lock();
        inbox_->arrived.wait(lock, has_news);
    }
    auto letters = std::exchange(inbox_->letters, {});
    const bool is_open = !inbox_->is_closed;
    lock.unlock();
    for (auto& letter : letters) letter();
    return is_open;
}

}  // namespace reprise::scheduler
