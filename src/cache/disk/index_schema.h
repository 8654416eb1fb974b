#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "cache/disk/budget.h"

// The tables of the index. Raise the version with any change to them, or to the format of a record.
namespace reprise::disk::index_schema {

inline constexpr int64_t kVersion = 4;

/// The application id is this plus the version, so that a damaged version is not taken for a newer one.
inline constexpr int64_t kMagic = 0x52505200;

// No WAL, because it maps a file, and truncating that file would kill the process with SIGBUS. Nothing is
// synced: the check after each boot finds what a power cut has torn.
inline constexpr const char* kSettings = R"(
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
)";

// Small pages, because several are rewritten with every record, and the file counts against the budget.
inline constexpr const char* kFileSettings = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = FULL";

constexpr int64_t to_sql(size_t value) {
    return static_cast<int64_t>(std::min<size_t>(value, std::numeric_limits<int64_t>::max()));
}

constexpr size_t to_position(int64_t value) {
    return static_cast<uint32_t>(value);
}

static_assert(kMarkBytes == 192, "the triggers on `marks` spell it out");

// In `records`, `above` is the parent row, `below` the number of children, `rank` a kv::Priority, `role` a
// cache::Role and `first` the first token's position. `retired` holds invalidations.
inline constexpr const char* kTables = R"(
    CREATE TABLE records (
        id INTEGER PRIMARY KEY,
        entry BLOB NOT NULL UNIQUE,
        model INTEGER NOT NULL,
        root INTEGER NOT NULL,
        tenant BLOB NOT NULL,
        layout INTEGER NOT NULL,
        above INTEGER NOT NULL,
        below INTEGER NOT NULL DEFAULT 0,  -- How many rows have this one above them.
        kind INTEGER NOT NULL,
        rank INTEGER NOT NULL,
        role INTEGER NOT NULL,
        parent BLOB NOT NULL,
        first INTEGER NOT NULL,
        tokens BLOB NOT NULL,
        payload INTEGER NOT NULL,
        marked INTEGER NOT NULL DEFAULT 0,  -- How many marks it has.
        charge INTEGER NOT NULL,
        used INTEGER NOT NULL
    );
    CREATE INDEX records_above ON records (above, first);
    CREATE INDEX records_leaves ON records (model, role, used) WHERE below = 0;
    CREATE INDEX checkpoints_above ON records (above, first) WHERE kind = 1;
    CREATE INDEX checkpoints_ranked ON records (root, rank, used) WHERE kind = 1;

    CREATE TABLE marks (
        record INTEGER NOT NULL,
        name BLOB NOT NULL,
        version INTEGER NOT NULL,
        first INTEGER NOT NULL,
        last INTEGER NOT NULL,
        reach INTEGER NOT NULL,
        stored INTEGER NOT NULL,
        PRIMARY KEY (record, name, version, first)
    ) WITHOUT ROWID;
    CREATE INDEX marks_named ON marks (name);

    CREATE TABLE retired (
        id INTEGER PRIMARY KEY, name BLOB NOT NULL UNIQUE, version INTEGER NOT NULL, heard_at INTEGER NOT NULL
    );
    CREATE TABLE evicted (
        id INTEGER PRIMARY KEY, entry BLOB NOT NULL UNIQUE, tenant BLOB NOT NULL, tokens BLOB NOT NULL
    );
    CREATE TABLE layouts (id INTEGER PRIMARY KEY, strips BLOB NOT NULL);
    CREATE TABLE digests (stamp BLOB PRIMARY KEY, digest BLOB NOT NULL, seal BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE tenants (
        tag BLOB PRIMARY KEY, name TEXT NOT NULL, records INTEGER NOT NULL, charge INTEGER NOT NULL
    ) WITHOUT ROWID;

    -- The charge is held twice, as the budget rests on it. The clock is that of cache::OldestLeaves, and is
    -- the same for every process. The budget is zero unless a user has chosen one.
    CREATE TABLE totals (
        charge INTEGER NOT NULL,
        negated INTEGER NOT NULL,
        documents INTEGER NOT NULL,
        budget INTEGER NOT NULL,
        clock INTEGER NOT NULL,
        epoch INTEGER NOT NULL,
        boot TEXT NOT NULL
    );
    INSERT INTO totals VALUES (0, 0, 0, 0, 0, random(), '');

    CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        UPDATE totals SET charge = charge + new.charge, negated = negated - new.charge,
            documents = documents + new.charge * (new.role = 2), clock = clock + new.charge;
        UPDATE tenants SET records = records + 1, charge = charge + new.charge WHERE tag = new.tenant;
        UPDATE records SET below = below + 1 WHERE id = new.above;
    END;
    CREATE TRIGGER record_moved AFTER UPDATE OF above ON records BEGIN
        UPDATE records SET below = below - 1 WHERE id = old.above;
        UPDATE records SET below = below + 1 WHERE id = new.above;
    END;
    CREATE TRIGGER record_changed AFTER UPDATE OF charge, role ON records BEGIN
        UPDATE totals SET charge = charge + new.charge - old.charge, negated = negated - new.charge + old.charge,
            documents = documents + new.charge * (new.role = 2) - old.charge * (old.role = 2);
        UPDATE tenants SET charge = charge + new.charge - old.charge WHERE tag = new.tenant;
    END;
    CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
        UPDATE totals SET charge = charge - old.charge, negated = negated + old.charge,
            documents = documents - old.charge * (old.role = 2);
        UPDATE tenants SET records = records - 1, charge = charge - old.charge WHERE tag = old.tenant;
        DELETE FROM tenants WHERE tag = old.tenant AND records = 0;
        UPDATE records SET below = below - 1, used = max(used, old.used) WHERE id = old.above;
        UPDATE records SET above = 0 WHERE above = old.id;
        DELETE FROM marks WHERE record = old.id;
    END;
    CREATE TRIGGER mark_added AFTER INSERT ON marks BEGIN
        UPDATE records SET marked = marked + 1, charge = charge + 192, role = max(role, 2 * new.stored)
        WHERE id = new.record;
    END;
    CREATE TRIGGER mark_removed AFTER DELETE ON marks BEGIN
        UPDATE records SET marked = marked - 1, charge = charge - 192, role = CASE
            WHEN role = 2 AND NOT EXISTS (SELECT 1 FROM marks WHERE record = old.record AND stored) THEN 0
            ELSE role END
        WHERE id = old.record;
    END;
)";

}  // namespace reprise::disk::index_schema
