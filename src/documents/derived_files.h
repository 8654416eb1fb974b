#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/document_span.h"
#include "base/os/env.h"

namespace reprise::documents {

/// A folder of files that are each computed from one version of one document, and go with that version.
/// Nothing is synced, and the folder may be deleted at any time.
///
/// Any thread may call, and other processes may share the folder. Every failure is an Error.
class DerivedFiles {
public:
    struct Name {
        DocumentName document;
        int64_t version = 0;
        Key identity{};  ///< A hash of everything else that the file depends on.
    };

    /// Removes the files of a document's versions before `version`.
    void forget(const DocumentName& document, int64_t version) const;

    /// Removes the files of one tenant or of all. False if there were none.
    bool clear(const std::optional<std::string>& tenant) const;  // NOLINT(modernize-use-nodiscard)

protected:
    /// A document keeps its `files_per_document` newest files.
    DerivedFiles(std::filesystem::path path, size_t files_per_document, Env& env)
        : path_(std::move(path)), files_per_document_(files_per_document), env_(env) {}

    [[nodiscard]] Env& env() const { return env_; }
    [[nodiscard]] std::filesystem::path file_of(const Name& name) const;

    /// Replaces the file whole, or not at all.
    void write(const Name& name, std::initializer_list<std::span<const std::byte>> parts) const;

private:
    [[nodiscard]] std::filesystem::path folder_of(const DocumentName& document) const;
    void remove_oldest(const std::filesystem::path& folder) const;

    std::filesystem::path path_;
    size_t files_per_document_;
    Env& env_;
};

}  // namespace reprise::documents
