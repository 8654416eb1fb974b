#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "app/document_lookup.h"

namespace reprise::app {

struct PlannedDocument {
    std::string tenant;
    documents::DocumentInfo info;
    CacheStatus status;
    bool is_wanted = true;  ///< If false, it only takes up room.
};

/// Which documents to prefill, so that none evicts another.
struct PrefillPlan {
    /// A shorter prefill is over too soon to be worth a forecast.
    static constexpr size_t kNotableTokens = 2048;

    // The wanted documents that are not cached, newest first.
    std::vector<PlannedDocument> chosen;
    std::vector<PlannedDocument> left_out;

    size_t tokens = 0;              ///< That the chosen ones still need prefilled.
    uint64_t bytes = 0;             ///< Of their state.
    uint64_t left_out_bytes = 0;    ///< Of the others' state.
    uint64_t cached_bytes = 0;      ///< Of the state that documents hold already.
    uint64_t budget = 0;            ///< For all documents.
    std::optional<double> seconds;  ///< To prefill the chosen ones, if the model's speed is known.
};

/// Looks up and measures each of `infos`. After a stop request, the result is empty.
std::vector<PlannedDocument> survey_documents(const LoadedModel& model, documents::DocumentStore& store,
                                              const std::string& tenant,
                                              std::vector<documents::DocumentInfo> infos,
                                              const std::stop_token& stop = {});

/// Chooses, newest first, each wanted document that still fits in `budget` beside those that are cached. Once
/// the chosen ones are cached, another plan for the same documents chooses none.
PrefillPlan plan_prefill(std::vector<PlannedDocument> documents, uint64_t budget);

}  // namespace reprise::app
