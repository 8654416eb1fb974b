// The part of Index that tracks documents.

#include "cache/disk/index.h"
#include "cache/disk/index_schema.h"

namespace reprise::disk {
namespace {

using index_schema::to_position;
using index_schema::to_sql;
using sqlite::blob_of;

constexpr int64_t kInvalidationsKept = 256;

}  // namespace

template <class... Args>
std::vector<DocumentMark> Index::marks(const std::string& condition, const Args&... args) {
    std::vector<DocumentMark> found;
    for (auto query = database_.query(
             "SELECT record, name, version, first, last, reach, stored FROM marks WHERE " + condition,
             args...);
         query.next();) {
        found.push_back({.record = query.integer(0),
                         .span = {.name = query.template plain<DocumentName>(1),
                                  .version = query.integer(2),
                                  .begin = to_position(query.integer(3)),
                                  .end = to_position(query.integer(4)),
                                  .is_stored = query.integer(6) != 0},
                         .reach = to_position(query.integer(5))});
    }
    return found;
}

// An inline document gets a new version with each request. Its mark keeps the first.
void Index::mark(const DocumentMark& mark) {
    database_.run(
        "INSERT INTO marks VALUES (?1, ?2, coalesce((SELECT version FROM marks "
        "WHERE record = ?1 AND name = ?2 AND first = ?4 AND NOT stored), ?3), ?4, ?5, ?6, ?7) "
        "ON CONFLICT DO UPDATE SET reach = excluded.reach WHERE reach < excluded.reach",
        mark.record, blob_of(mark.span.name), mark.span.version, to_sql(mark.span.begin),
        to_sql(mark.span.end), to_sql(mark.reach), mark.span.is_stored ? 1 : 0);
}

void Index::unmark(const DocumentMark& mark) {
    database_.run("DELETE FROM marks WHERE record = ? AND name = ? AND version = ? AND first = ?",
                  mark.record, blob_of(mark.span.name), mark.span.version, to_sql(mark.span.begin));
}

std::vector<DocumentMark> Index::marks_on(int64_t id) {
    return marks("record = ?", id);
}

bool Index::unmark_coincidence(int64_t id, const DocumentSpan& span) {
    database_.run(R"(
        DELETE FROM marks WHERE record = ?1 AND name = ?2 AND first = ?3 AND reach <= ?4
        AND (reach < (SELECT first + length(tokens) / 4 FROM records WHERE id = ?1)
             OR EXISTS (SELECT 1 FROM records WHERE above = ?1 AND records.first >= reach AND kind = 0))
        AND NOT EXISTS (SELECT 1 FROM marks AS later CROSS JOIN records ON id = later.record
                        WHERE later.name = ?2 AND above = ?1))",
                  id, blob_of(span.name), to_sql(span.begin), to_sql(span.coincidence_end()));
    return database_.integer("SELECT changes()") > 0;
}

void Index::mark_follow_ups(int64_t id, size_t position) {
    database_.run(R"(
        WITH RECURSIVE later (id) AS (
            SELECT id FROM records WHERE above = ? AND first > ?
            UNION SELECT records.id FROM later JOIN records ON above = later.id)
        UPDATE records SET role = 1 WHERE role = 0 AND id IN later)",
                  id, to_sql(position));
}

std::vector<DocumentMark> Index::invalidated_marks(const Invalidation& invalidation) {
    return marks("name IN (?, ?) AND version < ? ORDER BY (SELECT first FROM records WHERE id = record)",
                 blob_of(invalidation.name), blob_of(invalidation.text.value_or(invalidation.name)),
                 invalidation.version);
}

bool Index::add_invalidation(const Invalidation& invalidation) {
    const auto remember = [&](const DocumentName& name) {
        if (is_invalidated({.name = name, .version = invalidation.version - 1})) return false;
        database_.run("REPLACE INTO retired (name, version, heard_at) VALUES (?, ?, ?)", blob_of(name),
                      invalidation.version, invalidation.observed_at);
        database_.run("DELETE FROM retired WHERE id <= (SELECT max(id) FROM retired) - ?",
                      kInvalidationsKept);
        return true;
    };
    if (invalidation.text) remember(*invalidation.text);
    return remember(invalidation.name);
}

bool Index::is_invalidated(const DocumentSpan& span) {
    return database_.integer("SELECT 1 FROM retired WHERE name = ? AND version > ? AND heard_at > ?",
                             blob_of(span.name), span.version, span.fetched_at) != 0;
}

}  // namespace reprise::disk
