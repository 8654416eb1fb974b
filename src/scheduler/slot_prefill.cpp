#include "scheduler/slot_prefill.h"

#include <algorithm>
#include <utility>

namespace reprise::scheduler {

Request prefill_request(const Slot& slot, const AdapterScales& adapters) {
    Request request{.prompt = *slot.tokens,
                    .images = slot.images,
                    .tenant = slot.scope.tenant,
                    .salt = slot.scope.salt,
                    .max_tokens = 0,
                    .lora = adapters.scales_of(slot.scope.adapters).value_or(LoraScales()),
                    .use_cache = !slot.is_uncached};
    for (const DocumentSpan& span : slot.documents) request.documents.push_back(document_of(span));
    return request;
}

std::shared_ptr<RequestState> make_idle_prefill(ModelContext& model_context, const Slot& slot) {
    Request request = prefill_request(slot, model_context.adapters);
    request.is_background = true;
    const ImageSpans images(request.prompt, request.images);
    const size_t length =
        PrefixGrid(model_context.engine.traits().prefix_grid, images).round_down(request.prompt.size());
    request.prompt.resize(length);
    return std::make_shared<RequestState>(
        model_context, std::move(request), std::make_shared<EventChannel>(),
        RequestState::InternalRequest{.prompt_length = std::min(slot.prompt_length, length)});
}

}  // namespace reprise::scheduler
