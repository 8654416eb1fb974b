#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "base/sqlite.h"
#include "documents/document.h"
#include "documents/search/postings.h"
#include "documents/search/search.h"

namespace reprise::documents {

/// Never used again once its passage is removed.
using PassageId = int64_t;

struct ScoredPassage {
    PassageId id = 0;
    double score = 0;
};

struct PassageText {
    PassageId id = 0;
    std::string text;
};

/// A document's passages have consecutive ids.
struct PassageRange {
    PassageId first = 0;
    PassageId end = 0;
};

/// A document as the index takes it. Making one is most of the work of indexing, and needs no lock.
struct CutDocument {
    struct Passage {
        std::string text;
        std::string tokens;
        size_t start = 0;  ///< In code points.
        size_t byte_start = 0;
    };

    /// A text that does not match its hash gets no passages.
    CutDocument(std::string_view tenant, const Document& document);

    DocumentName name;
    DocumentInfo info;
    Key digest{};  ///< Of all that the passages depend on.
    std::vector<Passage> passages;
};

/// A connection to one tenant's index: its passages, their terms in FTS5, and their vectors. What is removed
/// is overwritten in the file. Only one thread may use it. Every failure is an Error: a sqlite::DatabaseError
/// for a schema mismatch, if the file was written with other tables or terms.
class IndexFile {
public:
    /// Creates the file if there is none.
    explicit IndexFile(const std::filesystem::path& path);

    /// Takes the write lock, which the two changes below need.
    [[nodiscard]] sqlite::Transaction write() { return sqlite::Transaction(database_); }

    /// Adds or replaces each document. One whose passages are unchanged keeps them, and their vectors.
    void put(std::span<const CutDocument> documents);
    void remove(std::span<const std::string> ids);

    /// Until the result is destroyed, calls see one state of the file, and other connections cannot commit.
    [[nodiscard]] std::shared_ptr<void> snapshot();

    /// The version of each document, by id.
    std::map<std::string, int64_t> versions();
    int64_t document_count();
    int64_t passage_count();

    /// The id of the document, if it has a version that `invalidation` ends. So there is one at most.
    std::vector<std::string> outdated_by(const Invalidation& invalidation);

    /// In order. Unknown ids are ignored.
    std::vector<PassageRange> passages_of(std::span<const std::string> ids);

    /// Up to `limit` of the passages that have the term, each with its token_weight().
    std::vector<ScoredPassage> postings(const QueryTerm& term, size_t limit);

    /// The passages that have a vector of this embedder, each with its cosine to `vector`.
    std::vector<ScoredPassage> similarities(EmbedderId embedder, std::span<const float> vector);

    /// Without its scores and its match.
    SearchHit hit(PassageId passage);

    int64_t vector_count(EmbedderId embedder);

    /// The first `count` passages after `after` that have no vector of this embedder.
    std::vector<PassageText> unembedded(EmbedderId embedder, PassageId after, size_t count);

    /// Leaves out the passages that have been removed meanwhile. It takes the write lock itself.
    void add_vectors(EmbedderId embedder, std::span<const PassageText> passages,
                     std::span<const std::vector<float>> vectors);

private:
    void add(const CutDocument& cut);

    sqlite::Database database_;
};

}  // namespace reprise::documents
