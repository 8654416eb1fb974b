#include "app/slot_transfer.h"

#include <fmt/format.h>

#include <utility>

#include "app/slot_file_format.h"
#include "app/slot_images.h"
#include "model/vision/projector.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/vision/image_spans.h"

namespace reprise::app {
namespace {

StateOrigin origin_of(const scheduler::SlotStateSpec& spec) {
    return {.weights = spec.weights, .settings = spec.settings, .build = spec.build};
}

/// A slot file identifies documents only by the digests of their texts, since an id may have another text by
/// now.
std::vector<DocumentSpan> as_unstored(const kv::Snapshot& state, const std::string& tenant) {
    scheduler::Request request{.tenant = tenant};
    for (const DocumentSpan& span : state.documents)
        request.documents.emplace_back(scheduler::document_of(span)).fetched_at = unix_nanoseconds();
    return scheduler::document_spans(request, state.tokens.size());
}

/// An image's token ids depend on the projector, so with a different projector they are not found in the
/// file's tokens.
std::vector<model::ImageRef> restore_images(SlotFile& file, model::Projector* projector) {
    std::vector<model::ImageRef> images;
    if (file.images.empty()) return images;
    // Clients of `llama-server` recognise this error by its first words.
    if (projector == nullptr)
        throw Error(ErrorKind::invalid, "Cannot restore media tokens without an mmproj: start with --mmproj");
    for (std::string& image : file.images) images.push_back(projector->measure(std::move(image)));
    if (!file.has_state) retile_images(file, images);
    if (scheduler::ImageSpans(file.snapshot.tokens, images).images().size() == file.images.size())
        return images;
    throw Error(ErrorKind::invalid,
                "the slot file has images: start the server with the --mmproj, --image-min-tokens and "
                "--image-max-tokens that it was saved with");
}

/// State computed with other scales than the tenant's serves only requests that give those scales. That is
/// intended only if the slot's own request gave them too.
void check_adapters(const scheduler::AdapterScales& adapters, const std::string& tenant, const SlotFile& file,
                    const std::filesystem::path& path) {
    const auto refuse = [&](std::string_view why) {
        throw Error(ErrorKind::invalid, fmt::format("the slot file {} {}", path.filename().string(), why));
    };
    const AdapterSet& saved = file.snapshot.scope.adapters;
    if (!adapters.scales_of(saved))
        refuse("was saved with a LoRA adapter that is not loaded: give the same file to --lora");
    if (!file.has_own_adapters && saved != adapters.resolve(tenant, {})) {
        refuse(
            "was saved with other LoRA adapters or scales than this server applies: set the same with POST "
            "/lora-adapters");
    }
}

}  // namespace

SlotTransfer save_slot_file(scheduler::EngineClient& client, const std::string& tenant, size_t slot,
                            const std::filesystem::path& path) {
    scheduler::SlotState state = client.export_slot(tenant, slot);
    if (std::error_code ignored; state.snapshot.tokens.empty() && std::filesystem::exists(path, ignored)) {
        throw Error(ErrorKind::invalid,
                    fmt::format("slot {} is empty, or another key has used it since, so {} is left as it is: "
                                "send the prompt again, and then save",
                                slot, path.filename().string()));
    }
    SlotFile file{.snapshot = std::move(state.snapshot),
                  .prompt_length = state.prompt_length,
                  .is_uncached = state.is_uncached};
    for (const model::ImageRef& image : state.images) file.images.push_back(image->file);
    file.has_own_adapters = file.snapshot.scope.adapters != client.adapters().resolve(tenant, {});
    const scheduler::SlotStateSpec spec = client.slot_state_spec();
    return {.tokens = file.snapshot.tokens.size(),
            .bytes = write_slot_file(path, origin_of(spec), file, spec.pool->shape())};
}

SlotTransfer restore_slot_file(scheduler::EngineClient& client, const std::string& tenant, size_t slot,
                               const std::filesystem::path& path) {
    const scheduler::SlotStateSpec spec = client.slot_state_spec();
    const scheduler::EngineProperties properties = client.properties();
    scheduler::check_slot(properties, slot);  // Before reading a file that may be large.
    SlotFile file = [&] {
        std::error_code unreadable;
        const uint64_t bytes = std::filesystem::file_size(path, unreadable);
        const scheduler::MemoryBudget::Charge room = client.reserve_memory(unreadable ? 0 : bytes);
        return read_slot_file(path, origin_of(spec), properties.context, *spec.pool);
    }();
    check_adapters(client.adapters(), tenant, file, path);
    file.snapshot.scope.tenant = tenant;
    std::vector<model::ImageRef> images = restore_images(file, spec.projector);
    file.snapshot.documents = as_unstored(file.snapshot, tenant);
    const SlotTransfer transfer{.tokens = file.snapshot.tokens.size(), .bytes = file.bytes};
    client.import_slot(slot, {.snapshot = std::move(file.snapshot),
                              .prompt_length = file.prompt_length,
                              .images = std::move(images),
                              .is_uncached = file.is_uncached,
                              .has_kv = file.has_state});
    return transfer;
}

}  // namespace reprise::app
