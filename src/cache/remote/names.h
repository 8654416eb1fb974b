#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/disk/record.h"
#include "cache/remote/bucket.h"
#include "kv/page_layout.h"

// Where state lies in a bucket. There is no index: all the records that go on from one page boundary share a
// folder, named after the chain's key there, and each holds its page from the start. So a prompt spells the
// names of its whole pages, and one listing shows the partial pages and checkpoints after them.
namespace reprise::remote {

using disk::PrefixHashes;
using disk::RecordKind;
using kv::kPageTokens;

/// Half of a key, which is enough to name things by: what is fetched is checked against the whole.
std::string short_hex(const Key& key);

std::string folder_of(const PrefixHashes& chain, size_t page);

/// The name of the cells, or of the checkpoint, that end after `end` tokens.
std::string name_of(const PrefixHashes& chain, RecordKind kind, size_t end);

/// What a name says of its record. Names sort by their tokens' count, so that a listing that is cut short has
/// those that the most prompts share.
struct ObjectName {
    static std::optional<ObjectName> parse(std::string_view folder, std::string_view entry);

    /// How many of its tokens the chain seems to have too, from the start of `page`. It may count one too
    /// many, about once in 4,000 times.
    [[nodiscard]] size_t agreement(const PrefixHashes& chain, size_t page) const;

    /// The folder of what follows it, if it is a whole page.
    [[nodiscard]] std::optional<std::string> next_folder() const;

    std::string name;
    RecordKind kind = RecordKind::cells;
    size_t count = 0;   ///< Of its page's tokens.
    std::string trail;  ///< A few bits of the key after each of them.
    std::string end_key;
};

/// The entries of each folder, at most `most` of each.
std::vector<std::vector<ObjectName>> list_entries(Bucket& bucket, std::span<const std::string> folders,
                                                  size_t most, const Timeout& timeout);

/// The first of the whole pages from `first` to before `last` that the bucket lacks, or `last`. It takes a
/// round trip for each factor of the bucket's width, and so may pass over a hole.
size_t first_missing(Bucket& bucket, const PrefixHashes& chain, size_t first, size_t last,
                     const Timeout& timeout);

}  // namespace reprise::remote
