#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "documents/derived_files.h"

namespace reprise::documents {

/// A store's `answers` folder, which keeps the answers of an unfinished Ask each so that it can resume. An
/// answer may quote its document, and so must not outlive it.
class SavedAnswers : public DerivedFiles {
public:
    static constexpr size_t kPerDocument = 1024;

    explicit SavedAnswers(const std::filesystem::path& store, Env& env = Env::system())
        : DerivedFiles(store / "answers", kPerDocument, env) {}

    /// Nothing if there is none, or it cannot be read. A power cut may have left only its start.
    [[nodiscard]] std::optional<std::string> find(const Name& name) const;

    void save(const Name& name, std::string_view answer) const;
    void remove(const Name& name) const;
};

}  // namespace reprise::documents
