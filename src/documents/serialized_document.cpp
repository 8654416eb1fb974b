#include "documents/serialized_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "documents/document_db.h"

namespace reprise::documents {
namespace {

// The format is this line, then each field as "LENGTH:BYTES\n", and then the SHA-256 of all that in
// hexadecimal. The last field, the source, is omitted if it is empty, and a reader ignores any fields after
// it.
constexpr std::string_view kMagicLine = "Reprise document 1\n";
constexpr size_t kFields = 10;
constexpr size_t kHashDigits = 64;

}  // namespace

std::vector<std::byte> pack(std::string_view tenant, const Document& document) {
    const DocumentInfo& entry = document.info;
    std::string text(kMagicLine);
    const auto add = [&](std::string_view field) { text += fmt::format("{}:{}\n", field.size(), field); };
    add(tenant);
    add(entry.id);
    for (const int64_t number : {entry.version, entry.created_at, entry.updated_at})
        add(std::to_string(number));
    add(entry.metadata.use);
    add(entry.metadata.filename);
    add(entry.metadata.purpose);
    add(document.text);
    if (!entry.metadata.source.empty()) add(entry.metadata.source);
    text += hash_of(text);
    return {std::from_range, std::as_bytes(std::span(text))};
}

std::optional<SerializedDocument> unpack(std::span<const std::byte> bytes) {
    std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (rest.size() < kMagicLine.size() + kHashDigits || !rest.starts_with(kMagicLine) ||
        !rest.ends_with(hash_of(rest.substr(0, rest.size() - kHashDigits)))) {
        return std::nullopt;
    }
    rest.remove_prefix(kMagicLine.size());
    std::array<std::string, kFields> fields;
    for (std::string& field : fields) {
        if (&field == &fields.back() && rest.size() == kHashDigits) break;
        const size_t colon = rest.find(':');
        const std::optional<size_t> size = parse_number<size_t>(rest.substr(0, colon), 10);
        if (!size || colon == std::string_view::npos || *size >= rest.size() - colon - 1) return std::nullopt;
        field = rest.substr(colon + 1, *size);
        rest.remove_prefix(colon + 1 + *size + 1);
    }
    auto& [tenant, id, version, created_at, updated_at, use, filename, purpose, text, source] = fields;
    const auto number = [](const std::string& digits) {
        return parse_number<int64_t>(digits, 10).value_or(0);
    };
    DocumentInfo entry{.id = id,
                       .bytes = std::ssize(text),
                       .created_at = number(created_at),
                       .updated_at = number(updated_at),
                       .hash = hash_of(text),
                       .metadata = {.use = use, .filename = filename, .purpose = purpose, .source = source},
                       .version = number(version)};
    return SerializedDocument{.tenant = tenant,
                              .document = {.info = std::move(entry), .text = std::move(text)}};
}

}  // namespace reprise::documents
