#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "app/answers/source.h"
#include "app/document_lookup.h"
#include "documents/search/search.h"

namespace reprise::app {

/// Where to look for an answer.
struct SearchScope {
    /// Searches the stored documents in the scope. Empty if it has none.
    std::function<std::vector<documents::SearchHit>(const std::string& query)> find;

    /// Lists those documents, or more than kFewSources of them. It may be empty.
    std::function<std::vector<documents::DocumentInfo>()> list;

    std::vector<SourceRef> texts;        ///< That came with the request.
    std::function<bool()> still_wanted;  ///< Required.

    static constexpr size_t kPassages = 8;  ///< As many as are used of what `find` gives.

    /// If nothing in a scope of so few sources matches, the question is taken to be about their openings.
    static constexpr size_t kFewSources = 4;
};

/// A passage that bears on a question.
struct Finding {
    Excerpt passage;
    documents::Section section;  ///< The one that holds the passage.
    double score = 0;            ///< Above zero. Only its ratio to another's has a meaning.

    [[nodiscard]] Excerpt whole_section() const {
        return {passage.source, {.begin = section.begin, .end = section.end}};
    }
};

/// Finds the passages for a conversation, best first. `questions` are the user's messages, latest first. A
/// follow-up may not name its subject, so the sections that the earlier ones found count for something too.
std::vector<Finding> retrieve(const SearchScope& scope, std::span<const std::string> questions,
                              const DocumentLookup& lookup, documents::DocumentStore& store,
                              const std::string& tenant);

}  // namespace reprise::app
