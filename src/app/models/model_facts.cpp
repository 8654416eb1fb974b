#include "app/models/model_facts.h"

#include "engine/embedding/pooling.h"

namespace reprise::app {

ModelFacts facts_of(const ModelListing& listing) {
    const CatalogEntry& entry = *listing.entry;
    const RuntimeOptions& runtime = entry.options.runtime;
    ModelFacts facts{.path = listing.status ? listing.status->path : entry.file};
    facts.file = model::summarize_gguf(facts.path);
    const model::GgufSummary& file = *facts.file;
    const bool is_known = !file.architecture.empty();
    const bool is_made_to_embed = is_known && (!file.generates || file.pools || file.reranks);
    const bool has_embedder = listing.status ? listing.status->embeds : runtime.embeds || is_made_to_embed;
    const std::optional<engine::Pooling> pooling = runtime.embedding.pooling;
    // A loaded model runs on when its file is deleted.
    facts.generates = is_known ? !(is_made_to_embed && has_embedder) : listing.status && !has_embedder;
    facts.reranks = has_embedder && (pooling ? *pooling == engine::Pooling::rank : file.reranks);
    facts.embeds = has_embedder && !facts.reranks;
    facts.takes_images = listing.status ? listing.status->takes_images
                                        : entry.options.uses_projector &&
                                              (entry.has_projector || !runtime.projector.file.empty());
    return facts;
}

}  // namespace reprise::app
