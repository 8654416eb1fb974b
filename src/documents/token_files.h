#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/document_span.h"
#include "base/os/env.h"
#include "cache/paged_prompt.h"

namespace reprise::documents {

/// A part of a document that is cached as a prefix of its own. A document that fits the context has one.
struct Section {
    size_t begin = 0;  ///< In bytes of its text.
    size_t end = 0;
    cache::PagedPrompt prompt;
};

/// A store's `tokens` folder, which keeps the token count, the tokens and the page keys of each document's
/// prompt, so that a text is not tokenized again to tell whether it is cached. All of it can be derived from
/// the documents, so nothing is synced, and the folder may be deleted at any time.
///
/// Any thread may call, and other processes may share the folder.
class TokenFiles {
public:
    struct Name {
        DocumentName document;
        int64_t version = 0;
        Key identity{};  ///< A hash of everything that the tokens and keys depend on.
    };

    explicit TokenFiles(const std::filesystem::path& store, Env& env = Env::system())
        : path_(store / "tokens"), env_(env) {}

    /// Reads only the file's table of sections. Empty if there is no such file, or it is damaged or
    /// unreadable.
    [[nodiscard]] std::vector<Section> find(const Name& name) const;

    /// Keeps the sections, unless the file is already the same. A document keeps its few newest files. Throws
    /// Error if it cannot be written.
    void save(const Name& name, std::span<const Section> sections) const;

    /// Removes the files of a document's versions before `version`. Throws Error if it cannot.
    void forget(const DocumentName& document, int64_t version) const;

    /// Removes the files of one tenant or of all. False if there were none. Throws Error if it cannot.
    bool clear(const std::optional<std::string>& tenant) const;  // NOLINT(modernize-use-nodiscard)

private:
    [[nodiscard]] std::filesystem::path folder_of(const DocumentName& document) const;
    [[nodiscard]] std::filesystem::path file_of(const Name& name) const;
    void remove_oldest(const std::filesystem::path& folder) const;

    std::filesystem::path path_;
    Env& env_;
};

}  // namespace reprise::documents
