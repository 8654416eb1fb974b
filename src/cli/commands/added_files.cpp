#include "cli/commands/added_files.h"

#include "base/key.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/sqlite.h"

namespace reprise::cli {
namespace {

constexpr const char* kAddedFiles = "added-files.db";

Key key_of_source(const SourceFile& source) {
    std::error_code unresolved;
    return Hasher()
        .text(source.id)
        .text(std::filesystem::canonical(source.file, unresolved).native())
        .finish();
}

}  // namespace

void remember_added(const std::filesystem::path& store, std::span<const SourceFile> sources) try {
    if (sources.empty()) return;
    make_private_directory(store);
    sqlite::Database database(store / kAddedFiles);
    sqlite::Transaction transaction(database);
    database.script("CREATE TABLE IF NOT EXISTS added (key BLOB PRIMARY KEY) STRICT, WITHOUT ROWID");
    for (const SourceFile& source : sources)
        database.run("INSERT OR IGNORE INTO added VALUES (?)", sqlite::blob_of(key_of_source(source)));
    transaction.commit();
} catch (const Error& failure) {
    log::debug("the added files were not remembered: {}", failure.what());
}

bool was_added(const std::filesystem::path& store, const SourceFile& source) try {
    if (!Env::system().stat(store / kAddedFiles)) return false;
    return sqlite::Database(store / kAddedFiles)
               .integer("SELECT 1 FROM added WHERE key = ?", sqlite::blob_of(key_of_source(source))) != 0;
} catch (const Error& failure) {
    log::debug("the added files were not read: {}", failure.what());
    return false;
}

}  // namespace reprise::cli
