#include "documents/search/index_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <ranges>
#include <unordered_set>

#include "base/key.h"
#include "base/log.h"
#include "documents/document_db.h"
#include "documents/search/boundaries.h"
#include "documents/search/passages.h"
#include "documents/search/quantized_vector.h"
#include "documents/search/terms.h"

namespace reprise::documents {
namespace {

/// Raise it with any change to the tables, to the tokens, or to how passages are cut.
constexpr int64_t kIndexRevision = 1;

/// Another process may be indexing one very long document.
constexpr std::chrono::seconds kIndexBusyTimeout{120};

// A write-ahead log would keep deleted text until its next checkpoint, so this has a rollback journal.
constexpr const char* kIndexSettings =
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON;"
    "PRAGMA temp_store = MEMORY;";

constexpr const char* kIndexTables = R"(
    CREATE TABLE documents (
        id            TEXT    PRIMARY KEY,
        hashed_id     BLOB    NOT NULL UNIQUE,
        version       INTEGER NOT NULL,
        first_passage INTEGER NOT NULL,
        end_passage   INTEGER NOT NULL,
        name          TEXT    NOT NULL,
        hash          TEXT    NOT NULL,
        digest        BLOB    NOT NULL
    ) STRICT;
    CREATE INDEX documents_by_passage ON documents (end_passage, first_passage);

    CREATE TABLE passages (
        id         INTEGER PRIMARY KEY AUTOINCREMENT,
        start      INTEGER NOT NULL,
        byte_start INTEGER NOT NULL,
        page       INTEGER NOT NULL,
        text       TEXT    NOT NULL
    ) STRICT;

    CREATE TABLE vectors (
        passage  INTEGER NOT NULL,
        embedder INTEGER NOT NULL,
        vector   BLOB    NOT NULL,
        UNIQUE (passage, embedder)
    ) STRICT;

    CREATE VIRTUAL TABLE terms USING fts5(tokens, content = '', detail = none, columnsize = 0, tokenize = ascii);
    CREATE VIRTUAL TABLE postings USING fts5vocab(terms, instance);
)";

/// Erasing a passage's tokens in place takes about as long as rewriting those of this many passages.
constexpr int64_t kRewrittenPerErased = 400;

/// For more documents than this, one scan is quicker than a look-up for each.
constexpr size_t kMaxLookups = 500;

}  // namespace

CutDocument::CutDocument(std::string_view tenant, const Document& document)
    : name(name_of(tenant, document.info.id)), info(document.info) {
    const std::string_view text = document.text;
    const std::span<const size_t> page_starts = info.metadata.file.page_starts;
    const std::string hash = hash_of(text);
    digest = Hasher().text(hash).bytes(std::as_bytes(page_starts)).finish();
    if (hash != info.hash) {
        log::warning(
            "a document is damaged in documents.db, and is left out of searches until it is put again");
        return;
    }
    size_t start = 0;
    size_t byte_start = 0;
    for (const std::string_view passage : split_passages(text, page_starts)) {
        const auto offset = static_cast<size_t>(passage.data() - text.data());
        start += count_code_points(text.substr(byte_start, offset - byte_start));
        byte_start = offset;
        passages.emplace_back(std::string(passage), passage_tokens(passage), start, byte_start);
    }
}

IndexFile::IndexFile(const std::filesystem::path& path) : database_(path, kIndexBusyTimeout) {
    database_.script(kIndexSettings);
    const int64_t format = kIndexRevision * 1'000'000 + terms_revision();
    const auto stored_format = [&] { return database_.integer("PRAGMA user_version"); };
    if (stored_format() == 0) {
        sqlite::Transaction transaction = write();
        if (stored_format() == 0)  // Another process may have been first.
            database_.script(fmt::format("{} PRAGMA user_version = {};", kIndexTables, format).c_str());
        transaction.commit();
    }
    if (stored_format() != format) {
        throw sqlite::DatabaseError(fmt::format("{} was written by another version", path.string()),
                                    sqlite::DatabaseError::Cause::schema_mismatch);
    }
}

void IndexFile::put(std::span<const CutDocument> documents) {
    std::vector<const CutDocument*> changed;
    std::vector<std::string> ids;
    for (const CutDocument& cut : documents) {
        const DocumentInfo& info = cut.info;
        database_.run("UPDATE documents SET version = ?, name = ? WHERE id = ? AND digest = ?", info.version,
                      shown_name(info), info.id, sqlite::blob_of(cut.digest));
        if (database_.integer("SELECT changes()") > 0) continue;
        changed.push_back(&cut);
        ids.push_back(info.id);
    }
    remove(ids);
    for (const CutDocument* cut : changed) add(*cut);
}

void IndexFile::add(const CutDocument& cut) {
    const DocumentInfo& info = cut.info;
    const PassageId first = database_.integer("SELECT seq FROM sqlite_sequence WHERE name = 'passages'") + 1;
    PassageId id = first;
    for (const auto& [text, tokens, start, byte_start] : cut.passages) {
        database_.run("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", id, static_cast<int64_t>(start),
                      static_cast<int64_t>(byte_start),
                      static_cast<int64_t>(page_at(info, byte_start).value_or(0)), text);
        database_.run("INSERT INTO terms (rowid, tokens) VALUES (?, ?)", id++, tokens);
    }
    database_.run("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", info.id, sqlite::blob_of(cut.name),
                  info.version, first, id, shown_name(info), info.hash, sqlite::blob_of(cut.digest));
}

void IndexFile::remove(std::span<const std::string> ids) {
    const std::vector<PassageRange> ranges = passages_of(ids);
    if (ranges.empty()) return;
    int64_t removed = 0;
    for (const auto& [first, end] : ranges) removed += end - first;
    // Either way, no trace of the tokens is left: FTS5 erases each where it is, or merges all that stays.
    const bool rewrites = removed * kRewrittenPerErased > passage_count();
    database_.run("INSERT INTO terms (terms, rank) VALUES ('secure-delete', ?)", int64_t{rewrites ? 0 : 1});
    for (const auto& [first, end] : ranges) {
        for (sqlite::Query rows =
                 database_.query("SELECT id, text FROM passages WHERE id >= ? AND id < ?", first, end);
             rows.next();) {
            database_.run("INSERT INTO terms (terms, rowid, tokens) VALUES ('delete', ?, ?)", rows.integer(0),
                          passage_tokens(rows.text(1)));
        }
        database_.run("DELETE FROM passages WHERE id >= ? AND id < ?", first, end);
        database_.run("DELETE FROM vectors WHERE passage >= ? AND passage < ?", first, end);
    }
    for (const std::string& id : ids) database_.run("DELETE FROM documents WHERE id = ?", id);
    if (rewrites) database_.run("INSERT INTO terms (terms) VALUES ('optimize')");
}

std::shared_ptr<void> IndexFile::snapshot() {
    // A statement that has not reached its end holds the read lock.
    auto statement = std::make_shared<sqlite::Query>(database_.query("SELECT 1 FROM sqlite_schema"));
    statement->next();
    return statement;
}

std::map<std::string, int64_t> IndexFile::versions() {
    std::map<std::string, int64_t> found;
    for (sqlite::Query rows = database_.query("SELECT id, version FROM documents"); rows.next();)
        found.emplace(rows.text(0), rows.integer(1));
    return found;
}

int64_t IndexFile::document_count() {
    return database_.integer("SELECT count(*) FROM documents");
}

int64_t IndexFile::passage_count() {
    // Counting the passages themselves would read all of their text.
    return database_.integer("SELECT sum(end_passage - first_passage) FROM documents");
}

std::vector<std::string> IndexFile::outdated_by(const Invalidation& invalidation) {
    sqlite::Query row = database_.query("SELECT id FROM documents WHERE hashed_id = ? AND version < ?",
                                        sqlite::blob_of(invalidation.name), invalidation.version);
    if (!row.next()) return {};
    return {std::string(row.text(0))};
}

std::vector<PassageRange> IndexFile::passages_of(std::span<const std::string> ids) {
    std::vector<PassageRange> ranges;
    if (ids.size() > kMaxLookups) {
        const std::unordered_set<std::string_view> wanted(ids.begin(), ids.end());
        for (sqlite::Query rows = database_.query("SELECT first_passage, end_passage, id FROM documents");
             rows.next();) {
            if (wanted.contains(rows.text(2))) ranges.emplace_back(rows.integer(0), rows.integer(1));
        }
        ids = {};
    }
    for (const std::string& id : ids) {
        sqlite::Query row =
            database_.query("SELECT first_passage, end_passage FROM documents WHERE id = ?", id);
        if (row.next()) ranges.emplace_back(row.integer(0), row.integer(1));
    }
    std::ranges::sort(ranges, {},
                      [](const PassageRange& range) { return std::pair(range.first, range.end); });
    return ranges;
}

std::vector<ScoredPassage> IndexFile::postings(const QueryTerm& term, size_t limit) {
    std::vector<ScoredPassage> found;
    sqlite::Query rows = database_.query("SELECT doc, term FROM postings WHERE term BETWEEN ? AND ?",
                                         term.first_token, term.last_token);
    while (found.size() < limit && rows.next())
        found.emplace_back(rows.integer(0), token_weight(rows.text(1)));
    return found;
}

std::vector<ScoredPassage> IndexFile::similarities(EmbedderId embedder, std::span<const float> vector) {
    const std::vector<std::byte> query = quantize_vector(vector);
    std::vector<ScoredPassage> found;
    sqlite::Query rows = database_.query(
        "SELECT passage, vector FROM vectors NOT INDEXED WHERE embedder = ? AND length(vector) = ?", embedder,
        std::ssize(query));
    while (rows.next()) found.emplace_back(rows.integer(0), cosine_of(query, rows.blob(1)));
    return found;
}

SearchHit IndexFile::hit(PassageId passage) {
    sqlite::Query row = database_.query(
        "SELECT documents.id, name, hash, text, start, byte_start, page FROM passages, documents "
        "WHERE passages.id = ?1 AND end_passage > ?1 AND first_passage <= ?1 ORDER BY end_passage LIMIT 1",
        passage);
    if (!row.next())
        throw sqlite::DatabaseError("the search index lacks a passage", sqlite::DatabaseError::Cause::damage);
    SearchHit found{.document = std::string(row.text(0)),
                    .name = std::string(row.text(1)),
                    .hash = std::string(row.text(2)),
                    .text = std::string(row.text(3)),
                    .start = static_cast<size_t>(row.integer(4)),
                    .byte_start = static_cast<size_t>(row.integer(5))};
    found.end = found.start + count_code_points(found.text);
    if (row.integer(6) > 0) found.page = row.integer(6);
    return found;
}

int64_t IndexFile::vector_count(EmbedderId embedder) {
    return database_.integer("SELECT count(*) FROM vectors WHERE embedder = ?", embedder);
}

std::vector<PassageText> IndexFile::unembedded(EmbedderId embedder, PassageId after, size_t count) {
    std::vector<PassageText> found;
    sqlite::Query rows = database_.query(
        "SELECT id, text FROM passages WHERE id > ? AND NOT EXISTS "
        "(SELECT 1 FROM vectors WHERE passage = passages.id AND embedder = ?) ORDER BY id LIMIT ?",
        after, embedder, static_cast<int64_t>(count));
    while (rows.next()) found.emplace_back(rows.integer(0), std::string(rows.text(1)));
    return found;
}

void IndexFile::add_vectors(EmbedderId embedder, std::span<const PassageText> passages,
                            std::span<const std::vector<float>> vectors) {
    assert(passages.size() == vectors.size());
    sqlite::Transaction transaction = write();
    for (const auto& [passage, vector] : std::views::zip(passages, vectors)) {
        const std::vector<std::byte> bytes = quantize_vector(vector);
        database_.run("INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ?", embedder,
                      std::span(bytes), passage.id);
    }
    transaction.commit();
}

}  // namespace reprise::documents
