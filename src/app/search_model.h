#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/model_options.h"
#include "documents/search/search.h"
#include "model/model.h"
#include "scheduler/embedding_queue.h"

namespace reprise::app {

/// An embedding model or a reranker that serves searches, on the CPU. Any thread may call. A text that is too
/// long for the model is cut short.
class SearchModel {
public:
    enum class Role : uint8_t { embedder, reranker };

    /// Downloads the model if necessary. Of `options`, it takes only how to download, the store and the
    /// threads. Throws Error if the model cannot be loaded, or cannot play the role.
    SearchModel(const ModelChoice& choice, Role role, const ModelOptions& options);

    [[nodiscard]] documents::EmbedderId id() const { return id_; }

    /// How well the model knows the language of `text`: above 0, and at most 1.
    [[nodiscard]] double familiarity(std::string_view text) const;

    // These two throw as EmbeddingQueue::embed does.

    std::vector<std::vector<float>> embed(std::span<const std::string_view> texts, const std::string& tenant,
                                          const std::function<bool()>& is_wanted);

    /// The log-odds that each hit answers the query, scaled by its familiarity().
    std::vector<float> rerank(std::string_view query, std::span<const documents::SearchHit> hits,
                              const std::string& tenant, const std::function<bool()>& is_wanted);

private:
    std::shared_ptr<PinnedFiles> files_;
    model::Model model_;
    scheduler::EmbeddingQueue queue_;
    documents::EmbedderId id_ = 0;
};

}  // namespace reprise::app
