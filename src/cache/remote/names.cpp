#include "cache/remote/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"

namespace reprise::remote {
namespace {

constexpr std::string_view kStateFolder = "v1/state/";
constexpr size_t kDigitsPerToken = 3;  // An entry must fit in a file name's 255 bytes.
constexpr size_t kHeadDigits = 3;
constexpr size_t kKeyDigits = 32;

std::string token_hashes_of(const PrefixHashes& hashes, size_t begin, size_t end) {
    std::string token_hashes;
    for (size_t at = begin; at < end; ++at)
        token_hashes += to_hex(std::span(hashes.at(at + 1)).last(2)).substr(0, kDigitsPerToken);
    return token_hashes;
}

}  // namespace

std::string short_hex(const Key& key) {
    return to_hex(std::span(key).first(kKeyDigits / 2));
}

std::string folder_of(const PrefixHashes& hashes, size_t page) {
    return fmt::format("{}{}", kStateFolder, short_hex(hashes.at(page * kPageTokens)));
}

std::string name_of(const PrefixHashes& hashes, RecordKind kind, size_t end) {
    const size_t page = (end - 1) / kPageTokens;
    return fmt::format("{}/{:02}{}{}-{}", folder_of(hashes, page), end - page * kPageTokens,
                       kind == RecordKind::cells ? 'p' : 'k',
                       token_hashes_of(hashes, page * kPageTokens, end), short_hex(hashes.at(end)));
}

std::optional<ObjectName> ObjectName::parse(std::string_view folder, std::string_view entry) {
    const size_t count = parse_number<size_t>(entry.substr(0, 2), 10).value_or(0);
    if (count == 0 || count > kPageTokens ||
        entry.size() != kHeadDigits + count * kDigitsPerToken + 1 + kKeyDigits)
        return std::nullopt;
    return ObjectName{.name = fmt::format("{}/{}", folder, entry),
                      .kind = entry[2] == 'p' ? RecordKind::cells : RecordKind::checkpoint,
                      .count = count,
                      .token_hashes = std::string(entry.substr(kHeadDigits, count * kDigitsPerToken)),
                      .end_key = std::string(entry.substr(entry.size() - kKeyDigits))};
}

size_t ObjectName::matching_tokens(const PrefixHashes& hashes, size_t page) const {
    const size_t begin = page * kPageTokens;
    size_t common = 0;
    while (common < count && begin + common < hashes.tokens().size() &&
           token_hashes.compare(common * kDigitsPerToken, kDigitsPerToken,
                                token_hashes_of(hashes, begin + common, begin + common + 1)) == 0) {
        ++common;
    }
    return common == count && end_key != short_hex(hashes.at(begin + count)) ? common - 1 : common;
}

std::optional<std::string> ObjectName::next_folder() const {
    if (kind != RecordKind::cells || count < kPageTokens) return std::nullopt;
    return fmt::format("{}{}", kStateFolder, end_key);
}

std::vector<std::vector<ObjectName>> list_entries(Bucket& bucket, std::span<const std::string> folders,
                                                  size_t max_entries, const Timeout& timeout) {
    std::vector<BucketListing> listings;
    for (const std::string& folder : folders)
        listings.push_back({.folder = folder, .max_entries = max_entries});
    std::vector<std::vector<ObjectName>> all;
    for (const std::vector<std::string>& texts : bucket.list(listings, timeout)) {
        const std::string& folder = folders[all.size()];
        std::vector<ObjectName>& entries = all.emplace_back();
        for (const std::string& text : texts) {
            if (std::optional<ObjectName> entry = ObjectName::parse(folder, text))
                entries.push_back(std::move(*entry));
        }
    }
    return all;
}

size_t first_missing_page(Bucket& bucket, const PrefixHashes& hashes, size_t first, size_t last,
                          const Timeout& timeout) {
    while (first < last) {
        const size_t count = std::min(last - first, bucket.max_batch_size());
        std::vector<size_t> probes;
        std::vector<std::string> names;
        for (size_t i = 0; i < count; ++i) {
            probes.push_back(first + i * (last - first - 1) / std::max(count - 1, 1UZ));
            names.push_back(name_of(hashes, RecordKind::cells, (probes.back() + 1) * kPageTokens));
        }
        const std::vector<bool> present = bucket.has(names, Retention::cached, timeout);
        const auto gap = static_cast<size_t>(std::ranges::find(present, false) - present.begin());
        if (gap < count) last = probes[gap];
        if (gap > 0) first = probes[gap - 1] + 1;
    }
    return last;
}

}  // namespace reprise::remote
