#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/disk/record.h"
#include "cache/remote/bucket.h"
#include "kv/page_layout.h"

// The names of KV records in a bucket, which has no index. All records that start at the same page boundary
// share a folder, named after the prefix hash at that boundary, and each record holds its page from the
// start. So the names of a prompt's whole pages can be computed from its tokens, and one listing shows the
// partial pages and checkpoints that follow them.
namespace reprise::remote {

using disk::PrefixHashes;
using disk::RecordKind;
using kv::kPageTokens;

/// A glob that matches the names of records, and of no other object.
inline constexpr std::string_view kRecordGlob = "v1/state/[0-9a-f]*/*";

/// The first half of a key, in hexadecimal. That is enough for a name, since a fetched record is checked
/// against the whole key.
std::string short_hex(const Key& key);

std::string folder_of(const PrefixHashes& hashes, size_t page);

/// The name of the page or the checkpoint that ends after `end` tokens.
std::string name_of(const PrefixHashes& hashes, RecordKind kind, size_t end);

/// A record's name, parsed. Names sort by token count, so a truncated listing has the shortest records, which
/// the most prompts share.
struct ObjectName {
    static std::optional<ObjectName> parse(std::string_view folder, std::string_view entry);

    /// How many of the record's leading tokens match those of `hashes`, from the start of `page`. The
    /// per-token hashes are short, so about once in 4,000 times it counts one too many.
    [[nodiscard]] size_t matching_tokens(const PrefixHashes& hashes, size_t page) const;

    /// The folder of the next page's records, if this record is a whole page.
    [[nodiscard]] std::optional<std::string> next_folder() const;

    std::string name;
    RecordKind kind = RecordKind::cells;
    size_t count = 0;          ///< How many tokens of its page it covers.
    std::string token_hashes;  ///< Twelve bits of the prefix hash after each token.
    std::string end_key;
};

/// The parsed entries of each folder, at most `max_entries` of each.
std::vector<std::vector<ObjectName>> list_entries(Bucket& bucket, std::span<const std::string> folders,
                                                  size_t max_entries, const Timeout& timeout);

/// The first whole page in [first, last) that the bucket lacks, or `last`. This is an n-ary search with
/// Bucket::max_batch_size() probes for each round trip, so it may overlook a missing page that lies before
/// present ones.
size_t first_missing_page(Bucket& bucket, const PrefixHashes& hashes, size_t first, size_t last,
                          const Timeout& timeout);

}  // namespace reprise::remote
