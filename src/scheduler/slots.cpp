// The EngineLoop's saving, restoring and erasing of slots.

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <utility>

#include "cache/disk/disk_cache.h"
#include "scheduler/engine_loop.h"

namespace reprise::scheduler {
namespace {

TokenSpan tokens_of(const Slot& slot, const std::string& tenant) {
    return slot.tokens && slot.scope.tenant == tenant ? TokenSpan(*slot.tokens) : TokenSpan();
}

/// A slot file knows its documents by their texts alone, as their ids may have other texts by now.
std::vector<DocumentSpan> as_unstored(const kv::Snapshot& state, const std::string& tenant) {
    Request request{.tenant = tenant};
    for (const DocumentSpan& span : state.documents)
        request.documents.emplace_back(document_of(span)).fetched_at = unix_nanoseconds();
    return document_spans(request, state.tokens.size());
}

}  // namespace

SlotTransfer EngineLoop::save_slot(const std::string& tenant, size_t slot,
                                   const std::filesystem::path& path) {
    Slot held;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) { held = slots[slot]; });
    disk::SlotFile file;
    if (const TokenSpan tokens = tokens_of(held, tenant); !tokens.empty()) {
        file.snapshot = state_of(held);
        file.prompt_length = held.prompt_length;
        file.is_uncached = held.is_uncached;
        for (const model::ImageRef& image : ImageSpans(tokens, held.images).images())
            file.images.push_back(image->file);
    } else if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
        throw Error(ErrorKind::invalid,
                    fmt::format("slot {} is empty, or another key has used it since, so {} is left as it is: "
                                "send the prompt again, and then save",
                                slot, path.filename().string()));
    }
    file.has_own_adapters = file.snapshot.scope.adapters != adapters().resolve(tenant, {});
    return {.tokens = file.snapshot.tokens.size(),
            .bytes = disk::write_slot_file(path, origin(), file, engine_.memory().shape())};
}

SlotTransfer EngineLoop::restore_slot(const std::string& tenant, size_t slot,
                                      const std::filesystem::path& path) {
    check_slot(slot);
    disk::SlotFile file = disk::read_slot_file(path, origin(), properties_.context, engine_.memory());
    kv::Snapshot& state = file.snapshot;
    check_adapters(tenant, file, path);
    state.scope.tenant = tenant;
    state.documents = as_unstored(state, tenant);
    const Slot restored{
        .scope = state.scope,
        .tokens = state.tokens.empty() ? nullptr : std::make_shared<const Tokens>(state.tokens),
        .prompt_length = file.prompt_length,
        .images = images_of(file),
        .documents = state.documents,
        .is_uncached = file.is_uncached};
    check_tokens(state.tokens, restored.images);
    if (!file.has_state && !state.tokens.empty()) state = state_of(restored);

    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        slots[slot] = restored;
        ModelContext& model_context = scheduler_.model_context();
        if (state.tokens.empty() || !model_context.has_cache()) return;
        model_context.tiers.save(state, 0);
        model_context.tiers.insert(state, 0, true);
    });
    // The state may be larger than RAM's budget and the write queue's, so it is held until the disk has it.
    if (disk_cache_ != nullptr) disk_cache_->flush();
    return {.tokens = state.tokens.size(), .bytes = file.bytes};
}

size_t EngineLoop::erase_slot(const std::string& tenant, size_t slot) {
    Tokens tokens;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        tokens.assign_range(tokens_of(slots[slot], tenant));
        if (tokens.empty()) return;
        const CacheScope scope = std::exchange(slots[slot], {}).scope;
        size_t kept = 0;
        for (const Slot& other : slots) {
            if (other.scope == scope) kept = std::max(kept, common_prefix(tokens, tokens_of(other, tenant)));
        }
        ModelContext& model_context = scheduler_.model_context();
        model_context.tiers.erase(scope, tokens, kept);
        if (model_context.draft)
            model_context.draft->tiers.erase({.tenant = tenant, .salt = scope.salt}, tokens, kept);
    });
    flush_disk_caches();
    return tokens.size();
}

void EngineLoop::with_idle_slot(size_t slot, const std::function<void(std::vector<Slot>&)>& action) {
    check_slot(slot);
    std::packaged_task<void(std::vector<Slot>&)> work([&](std::vector<Slot>& slots) {
        action(slots);
        const std::scoped_lock lock(status_mutex_);
        slots_ = slots;
    });
    std::future<void> done = work.get_future();
    inbox_->post(
        [this, slot, work = std::move(work)]() mutable { scheduler_.when_idle(slot, std::move(work)); });
    try {
        done.get();
    } catch (const std::future_error&) {
        throw shutting_down();
    }
}

kv::Snapshot EngineLoop::state_of(const Slot& slot) {
    kv::Snapshot state;
    Request request{.prompt = *slot.tokens,
                    .images = slot.images,
                    .tenant = slot.scope.tenant,
                    .salt = slot.scope.salt,
                    .max_tokens = 0,
                    .lora = adapters().scales_of(slot.scope.adapters).value_or(LoraScales())};
    request.use_cache = !slot.is_uncached;
    for (const DocumentSpan& span : slot.documents) request.documents.push_back(document_of(span));
    RequestHandle job = enqueue(
        std::move(request),
        RequestState::InternalRequest{.prompt_length = slot.prompt_length,
                                      .deliver = [&](kv::Snapshot made) { state = std::move(made); }});
    // An errand sends only its last event.
    std::optional<Event> last;
    while (!last) last = job.next(std::chrono::hours(1));
    if (const auto* error = std::get_if<Error>(&*last)) throw Error(*error);
    return state;
}

/// An image's ids depend on the projector, so those of another are not among the file's tokens.
std::vector<model::ImageRef> EngineLoop::images_of(disk::SlotFile& file) const {
    std::vector<model::ImageRef> images;
    if (file.images.empty()) return images;
    // Clients of `llama-server` know this refusal by its first words.
    if (options_.projector == nullptr)
        throw Error(ErrorKind::invalid, "Cannot restore media tokens without an mmproj: start with --mmproj");
    for (std::string& image : file.images) images.push_back(options_.projector->measure(std::move(image)));
    if (ImageSpans(file.snapshot.tokens, images).images().size() == file.images.size()) return images;
    throw Error(ErrorKind::invalid,
                "the slot file has images: start the server with the --mmproj, --image-min-tokens and "
                "--image-max-tokens that it was saved with");
}

/// State under other scales than the tenant's would serve no request but one that names them. That is what
/// the user wants only if the slot's own request did.
void EngineLoop::check_adapters(const std::string& tenant, const disk::SlotFile& file,
                                const std::filesystem::path& path) {
    const auto refuse = [&](std::string_view why) {
        throw Error(ErrorKind::invalid, fmt::format("the slot file {} {}", path.filename().string(), why));
    };
    const AdapterSet& saved = file.snapshot.scope.adapters;
    if (!adapters().scales_of(saved))
        refuse("was saved with a LoRA adapter that is not loaded: give the same file to --lora");
    if (!file.has_own_adapters && saved != adapters().resolve(tenant, {})) {
        refuse(
            "was saved with other LoRA adapters or scales than this server applies: set the same with POST "
            "/lora-adapters");
    }
}

const disk::StateOrigin& EngineLoop::origin() {
    std::call_once(has_origin_, [&] {
        origin_ = {.weights = options_.weights(),
                   .settings = engine_.traits().settings,
                   .build = engine_.traits().build};
    });
    return origin_;
}

}  // namespace reprise::scheduler
