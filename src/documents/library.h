#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/sqlite.h"

namespace reprise::documents {

/// What its user said of a document, beside the text.
struct Details {
    std::string use = "chat";  ///< Which prompts to prepare it for: "chat" or "completion".
    std::string filename;      ///< Of an uploaded file, as is the next.
    std::string purpose;

    bool operator==(const Details&) const = default;
};

/// What is known of a document without reading its text.
struct Entry {
    std::string id;
    int64_t bytes = 0;
    int64_t created_at = 0;  ///< In Unix seconds.
    int64_t updated_at = 0;  ///< When the text last changed.
    std::string hash;        ///< The text's SHA-256, in hexadecimal.
    Details details;
};

struct Document {
    Entry entry;
    std::string text;
};

enum class Change : uint8_t { none, added, replaced };

/// Is shown what an id holds, or null, just before that is changed. It throws to prevent the change.
using Condition = std::function<void(const Entry*)>;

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
        Change change = Change::none;  ///< Of the text.
    };

    /// Writes nothing if the id has this text and these details already.
    Stored put(std::string_view tenant, std::string_view id, std::string_view text,
               const Details& details = {}, const Condition& condition = {});

    /// Throws a `not_found` Error if there is none, as remove() does.
    Document get(std::string_view tenant, std::string_view id);

    void remove(std::string_view tenant, std::string_view id, const Condition& condition = {});

    /// In order of id.
    std::vector<Entry> list(std::string_view tenant);

    /// Those who have a document.
    std::vector<std::string> tenants();

private:
    void connect();
    bool connect_if_present();
    std::optional<Document> find(std::string_view tenant, std::string_view id);

    std::filesystem::path path_;
    std::mutex mutex_;
    std::unique_ptr<sqlite::Database> database_;
};

}  // namespace reprise::documents
