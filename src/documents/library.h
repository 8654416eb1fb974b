#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/sqlite.h"

namespace reprise::documents {

/// What is known of a document without reading its text.
struct Entry {
    std::string id;
    int64_t bytes = 0;
    int64_t created_at = 0;  ///< In Unix seconds.
    int64_t updated_at = 0;  ///< When the text last changed.
};

struct Document {
    Entry entry;
    std::string text;
};

/// Throws an Error unless `id` is 1 to 255 bytes of UTF-8 with no control character.
void require_valid_id(std::string_view id);

/// The users' texts by tenant and id, in a store's `documents.db`. A change is on the disk when its call
/// returns. Any thread may call, and other processes may share the file. Every failure is an Error.
class Library {
public:
    /// Throws if the file is damaged or of a newer schema, and leaves it as it is. If there is none it is
    /// made by the first put(), so that a store that cannot be written still serves everything else.
    explicit Library(const std::filesystem::path& store);

    struct Stored {
        Entry entry;
        bool replaced = false;  ///< The id had another text before.
    };

    /// Writes nothing if the id has this text already.
    Stored put(std::string_view tenant, std::string_view id, std::string_view text);

    /// Throws a `not_found` Error if there is none, as remove() does.
    Document get(std::string_view tenant, std::string_view id);

    void remove(std::string_view tenant, std::string_view id);

    /// In order of id.
    std::vector<Entry> list(std::string_view tenant);

private:
    void connect();
    bool connect_if_present();
    std::optional<Document> find(std::string_view tenant, std::string_view id);

    std::filesystem::path path_;
    std::mutex mutex_;
    std::unique_ptr<sqlite::Database> database_;
};

}  // namespace reprise::documents
