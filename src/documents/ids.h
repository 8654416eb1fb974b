#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/document.h"

// Documents' ids, and the names and globs by which people find them.
namespace reprise::documents {

/// Throws an Error unless `id` is 1 to 255 bytes of UTF-8 with no control character.
void require_valid_id(std::string_view id);

/// Such a name has one spelling in Unicode.
bool is_ascii(std::string_view name);

/// Whether `pattern` has a `*`, a `?` or a `[`.
bool is_glob(std::string_view pattern);

/// A shell's pattern. As in git's pathspecs, `*` also matches slashes, and `**/` stands for any folders or
/// none. Texts are compared in NFC, and a backslash makes the next character a literal one.
class Glob {
public:
    /// Throws an `invalid` Error if it is too long or too intricate.
    explicit Glob(std::string_view pattern);

    [[nodiscard]] bool matches(std::string_view text) const;

private:
    std::vector<std::string> alternatives_;  ///< For fnmatch(), which has no `**/`.
};

/// The document whose id is `name`, or else one whose id is the same in NFC. Null if there is none.
const DocumentInfo* find_named(std::span<const DocumentInfo> documents, std::string_view name);

/// That document if there is one, and otherwise those that `pattern` matches as a glob.
std::vector<const DocumentInfo*> find_matching(std::span<const DocumentInfo> documents,
                                               std::string_view pattern);

/// Throws a `not_found` Error, which suggests any of `documents` that may have been meant.
[[noreturn]] void fail_unknown(std::string_view name, std::span<const DocumentInfo> documents = {});

}  // namespace reprise::documents
