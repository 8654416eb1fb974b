#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/document.h"
#include "documents/document.h"
#include "store/sqlite.h"

namespace reprise::documents {

std::string hash_of(std::string_view text);

/// The latest version of a document, or of its deletion.
struct Stamp {
    DocumentName name;
    int64_t version = 0;
    bool is_deleted = false;
    std::string tenant;  ///< Empty if this store never had the document. So is the id, once it is deleted.
    std::string id;
};

/// A store's `documents.db`. A change is on the disk when its call returns. Any thread may call, and other
/// processes may share the file. Every failure is an Error.
class Shelf {
public:
    /// Migrates a file of an earlier schema. Throws if the file is damaged or of a newer one, and leaves it
    /// as it is. If there is none it is made by the first change.
    explicit Shelf(const std::filesystem::path& store);

    /// Does not check the text against its hash.
    std::optional<Document> find(std::string_view tenant, std::string_view id);

    /// In order of id.
    std::vector<Entry> list(std::string_view tenant);

    /// Those who have a document.
    std::vector<std::string> tenants();

    /// Of version zero if nothing is known of the id.
    Stamp stamp(std::string_view tenant, std::string_view id);
    std::map<DocumentName, Stamp> stamps();

    /// Calls `work`, and keeps all or none of its changes. Nobody else changes the file meanwhile.
    void transact(const std::function<void()>& work);

    // These two do nothing where a version as high is known.
    void store(std::string_view tenant, const Document& document);
    void bury(std::span<const Stamp> deletions);

    /// Each deletion or replacement of a text that was here has the next serial number.
    int64_t last_serial();

    /// The latest for each document, of those after `serial`, which is moved past them.
    std::vector<Retirement> retirements_after(int64_t& serial);

    /// Changes whenever another process has changed the file.
    int64_t revision();

private:
    /// Calls `work` with the database, if there is one or it `creates` one.
    void use(bool creates, const std::function<void(sqlite::Database&)>& work);
    void connect();

    std::filesystem::path path_;
    std::recursive_mutex mutex_;
    std::unique_ptr<sqlite::Database> database_;
    bool is_in_transaction_ = false;
    bool is_damaged_ = false;
};

}  // namespace reprise::documents
