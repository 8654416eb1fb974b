#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/os/machine.h"
#include "server/http/json.h"

/// Limits that are checked before a request causes any work. docs/limits.md lists them.
namespace reprise::server {

/// The most text that is rendered or tokenized for one prompt, even if it need not fit the context.
inline constexpr size_t kMaxPromptBytes = 16 * kMiB;

inline constexpr size_t kMaxPhraseBytes = 4096;

/// The attachments of a request are too large together, so leaving one out would not do.
class TotalExceeded : public Error {
public:
    using Error::Error;
};

/// As Field::refuse, but throws TotalExceeded.
[[noreturn]] void refuse_total(const Field& field, std::string_view problem);

/// The elements of an array, which is refused if they are more than `most`.
std::vector<Field> at_most(size_t most, const Field& list);

/// A string that is meant to be a few words, such as a stop string.
const std::string& read_phrase(const Field& field);

/// One such string or an array of up to `most`, as a list. An absent value is an empty list.
std::vector<std::string> read_phrases(const Field& field, size_t most = 1024);

/// Refuses `field` if the `bytes` of text in it are more than kMaxPromptBytes.
void limit_text(const Field& field, size_t bytes);

/// Refuses `field` if the `tokens` of all the prompts in it are too many for one request.
void limit_tokens(const Field& field, size_t tokens);

}  // namespace reprise::server
