#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/os/machine.h"

// What reading a file gives, and how `reprise-extract` hands that to `reprise`.
//
// In this layer and in `extractor`, an error's message is a predicate, such as "is empty". The caller puts
// the file's name before it.
namespace reprise::formats {

/// The limit for a file.
inline constexpr size_t kMaxFileBytes = 64 * kMiB;

/// The limit for a text or HTML file, and for the text extracted from any other. Far more than any context
/// holds.
inline constexpr size_t kMaxTextBytes = 32 * kMiB;

struct Extraction {
    /// UTF-8 with no byte-order mark, and a line feed after every line.
    std::string text;

    /// Of the file, without parameters.
    std::string media_type;

    /// The offset in `text` of each page, slide or sheet. Empty if the format has none.
    std::vector<size_t> page_starts;

    /// The pages with a picture that may hold text and was not read, counted from 1. The text marks each.
    std::vector<size_t> unread_pages;
};

/// The file is sound, but is not a document.
class NotText : public Error {
public:
    enum class Reason : uint8_t { empty, picture, binary };

    NotText(Reason reason, const std::string& message)
        : Error(ErrorKind::invalid, message), reason_(reason) {}
    [[nodiscard]] Reason reason() const { return reason_; }

private:
    Reason reason_;
};

/// The problem of a file that ran into a limit of time.
inline constexpr const char* kTakesTooLong = "takes too long to read: give a part of it, or its text";

/// Throws an `invalid` Error.
[[noreturn]] void refuse(const std::string& problem);

/// Throws NotText.
[[noreturn]] void refuse_as(NotText::Reason reason);

/// Refuses a text of more than kMaxTextBytes.
void limit_text_size(size_t bytes);

/// The two replies of `reprise-extract`.
std::string serialize(const Extraction& extraction);
std::string serialize(const Error& failure);

/// Returns the Extraction that `reply` holds, or throws its Error.
Extraction parse_reply(std::string reply);

}  // namespace reprise::formats
