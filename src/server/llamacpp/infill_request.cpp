#include "server/llamacpp/infill_request.h"

#include <algorithm>

#include "model/vocabulary/infill.h"
#include "server/fields/generation.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"

namespace reprise::server {
namespace {

model::FimInput read_gap(const Field& body, const model::Vocabulary& vocabulary) {
    limit_text(body["prompt"], body["prompt"].string_or("").size());
    model::FimInput gap{.before = read_tokens(body["input_prefix"], vocabulary, {.parse = false}),
                        .after = read_tokens(body["input_suffix"], vocabulary, {.parse = false})};
    if (const Field line = body["prompt"]) gap.line = vocabulary.tokenize(line.string(), {});
    if (body["input_extra"].is_blank()) return gap;
    size_t bytes = 0;
    for (const Field& snippet : body["input_extra"].elements()) {
        const Field name = snippet["filename"];
        gap.snippets.push_back({.filename = name ? name.string() : "tmp", .text = snippet["text"].string()});
        bytes += gap.snippets.back().filename.size() + gap.snippets.back().text.size();
        limit_text(body["input_extra"], bytes);
    }
    return gap;
}

model::InfillLayout layout_for(const app::LoadedModel& loaded) {
    const app::RequestDefaults& defaults = loaded.defaults;
    const size_t context = loaded.scheduler.properties().context;
    const size_t near = defaults.infill_tokens < context ? defaults.infill_tokens : context / 2;
    // The room left for the answer does not follow the request's limit. Editors warm the cache with a limit
    // of zero, and must get the same prompt then.
    constexpr size_t kUsualAnswer = 128;
    return {.context = context,
            .near = near,
            .reserved = defaults.max_tokens ? 2 * *defaults.max_tokens : std::min(kUsualAnswer, context / 8),
            .is_suffix_first = defaults.infills_suffix_first};
}

}  // namespace

app::GenerationRequest read_infill(const Field& body, const app::LoadedModel& loaded) {
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    scheduler::Request request = read_settings(body, loaded);
    request.prompt = model::infill_prompt(vocabulary, read_gap(body, vocabulary), layout_for(loaded));
    return read_generation(body, {std::move(request)}, loaded);
}

}  // namespace reprise::server
