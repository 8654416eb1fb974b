#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "cache/paged_prompt.h"
#include "documents/derived_files.h"

namespace reprise::documents {

/// A part of a document that is cached as a prefix of its own. A document that fits the context has one.
struct Section {
    size_t begin = 0;  ///< In bytes of its text.
    size_t end = 0;
    cache::PagedPrompt prompt;
};

/// A store's `tokens` folder, which keeps the token count, the tokens and the page keys of each document's
/// prompt, so that a text is not tokenized again to tell whether it is cached.
class TokenFiles : public DerivedFiles {
public:
    explicit TokenFiles(const std::filesystem::path& store, Env& env = Env::system());

    /// Reads only the file's table of sections. Empty if there is no such file, or it is damaged or
    /// unreadable.
    [[nodiscard]] std::vector<Section> find(const Name& name) const;

    /// Keeps the sections, unless the file is already the same. A document keeps its few newest files. Throws
    /// Error if it cannot be written.
    void save(const Name& name, std::span<const Section> sections) const;
};

}  // namespace reprise::documents
