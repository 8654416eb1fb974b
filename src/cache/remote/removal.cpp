#include "cache/remote/removal.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "base/strings.h"
#include "cache/inheritance.h"
#include "cache/remote/names.h"

namespace reprise::remote {
namespace {

constexpr size_t kNoLimit = SIZE_MAX;

/// A document's tokens for one model and scope, from the start of its first page.
///
/// It is stored at v1/traces/ANCHOR/NAME-VERSION-END. ANCHOR is the prefix hash one token past
/// DocumentSpan::coincidence_end(), so documents that share state are in the same folder. An empty object at
/// v1/pointers/NAME/VERSION-ANCHOR-END finds the trace from the document's name. For a text that is not a
/// stored document, both are under v1/state and expire with its state, since that text may never be deleted.
struct Trace {
    disk::RecordHeader header;
    DocumentSpan span;

    [[nodiscard]] PrefixHashes hashes() const { return {header.parent, header.tokens}; }
};

const char* top_folder(bool is_stored) {
    return is_stored ? "v1" : "v1/state";
}

struct TraceAddress {
    DocumentName name;
    int64_t version = 0;
    std::string anchor;
    std::string end;
    bool is_stored = true;

    [[nodiscard]] std::string folder() const {
        return fmt::format("{}/traces/{}", top_folder(is_stored), anchor);
    }
    [[nodiscard]] std::string trace() const {
        return fmt::format("{}/{}-{:x}-{}", folder(), to_hex(name), version, end);
    }
    [[nodiscard]] std::string pointer_folder() const {
        return fmt::format("{}/pointers/{}", top_folder(is_stored), to_hex(name));
    }
    [[nodiscard]] std::string pointer() const {
        return fmt::format("{}/{:x}-{}-{}", pointer_folder(), version, anchor, end);
    }
};

/// Splits the entry of a trace or a pointer at its dashes.
std::array<std::string, 3> parts_of(std::string_view entry) {
    std::array<std::string, 3> parts;
    for (const auto& [part, text] : std::views::zip(parts, std::views::split(entry, '-')))
        part.assign_range(text);
    return parts;
}

void put_trace(Bucket& bucket, const TraceAddress& address, const Trace& trace, Retention retention,
               const Timeout& timeout) {
    const std::string name = address.trace();
    if (!std::ranges::contains(bucket.has(std::array{name, address.pointer()}, retention, timeout), false))
        return;
    const std::array<uint64_t, 2> ends{trace.span.begin, trace.span.end};
    const BucketObject pointer{.name = address.pointer()};
    const BucketObject object{name, disk::encode_record(trace.header, {{std::as_bytes(std::span(ends))}})};
    bucket.put({&pointer, 1}, retention, timeout);
    bucket.put({&object, 1}, retention, timeout);
}

/// The undamaged traces in the folder of `address`, by name.
std::map<std::string, Trace> read_traces(Bucket& bucket, const TraceAddress& address,
                                         const Timeout& timeout) {
    const std::vector<std::string> entries = bucket.entries({.folder = address.folder()}, timeout);
    std::vector<std::string> names;
    names.reserve(entries.size());
    for (const std::string& entry : entries) names.push_back(fmt::format("{}/{}", address.folder(), entry));
    std::map<std::string, Trace> traces;
    std::mutex mutex;
    const auto take = [&](size_t index, std::span<const std::byte> bytes) {
        std::optional<disk::RecordView> record = disk::parse_record(bytes);
        const auto [name, version, end] = parts_of(entries[index]);
        std::array<uint64_t, 2> ends{};
        if (!record || record->payload.size() != sizeof ends) return;
        std::memcpy(ends.data(), record->payload.data(), sizeof ends);
        if (ends[0] < record->header.begin || ends[0] >= record->header.end()) return;
        const std::scoped_lock lock(mutex);
        traces[names[index]] = {.header = std::move(record->header),
                                .span = {.name = from_hex<DocumentName>(name).value_or(DocumentName()),
                                         .version = parse_number<int64_t>(version, 16).value_or(0),
                                         .begin = ends[0],
                                         .end = ends[1]}};
    };
    bucket.get(names, 0, take, timeout);
    return traces;
}

/// Removes every record that contains the sequence's token at index `cut`, and all of their descendants.
void remove_from(Bucket& bucket, const PrefixHashes& hashes, size_t cut, const Timeout& timeout) {
    const size_t first = cut / kPageTokens;
    std::vector<std::string> names;
    std::set<std::string> seen;
    std::vector<std::string> open;
    const auto follow = [&](const std::optional<std::string>& folder) {
        if (folder && seen.insert(*folder).second) open.push_back(*folder);
    };
    // The sequence's own pages are named directly, since eviction may have left gaps in the listings.
    for (size_t page = first + 1; page * kPageTokens <= hashes.tokens().size(); ++page) {
        names.push_back(name_of(hashes, RecordKind::cells, page * kPageTokens));
        follow(folder_of(hashes, page));
    }
    const std::string fork = folder_of(hashes, first);
    const std::vector<ObjectName> at_fork = list_entries(bucket, {&fork, 1}, kNoLimit, timeout).front();
    for (const ObjectName& entry : at_fork) {
        if (first * kPageTokens + entry.matching_tokens(hashes, first) <= cut) continue;
        names.push_back(entry.name);
        follow(entry.next_folder());
    }
    while (!open.empty()) {
        for (const ObjectName& entry :
             list_entries(bucket, std::exchange(open, {}), kNoLimit, timeout) | std::views::join) {
            names.push_back(entry.name);
            follow(entry.next_folder());
        }
    }
    // Deepest first, so that after an interruption the rest can still be reached from the root.
    std::ranges::reverse(names);
    std::set<std::string> listed;
    std::erase_if(names, [&](const std::string& name) { return !listed.insert(name).second; });
    bucket.remove(names, timeout);
}

void purge_trace(Bucket& bucket, const TraceAddress& address, const Invalidation& invalidation,
                 const Timeout& timeout) {
    std::map<std::string, Trace> traces = read_traces(bucket, address, timeout);
    const auto found = traces.find(address.trace());
    if (found == traces.end()) return;
    const Trace own = found->second;
    if (invalidation.twin && !invalidation.twin->is_private) {
        put_trace(bucket, {invalidation.twin->name, invalidation.twin->version, address.anchor, address.end},
                  own, Retention::urgent, timeout);
        return;
    }
    // Only the traces of stored documents can protect state.
    if (!address.is_stored) traces = read_traces(bucket, {.anchor = address.anchor}, timeout);
    const PrefixHashes hashes = own.hashes();

    // `kept` and `inherited` count tokens from the start of the trace.
    size_t kept = own.span.coincidence_end() - own.header.begin;
    for (const Trace& other : traces | std::views::values) {
        if (other.header.parent == own.header.parent &&
            cache::is_kept_for(invalidation, own.span, other.span))
            kept = std::max(kept, common_prefix(other.header.tokens, own.header.tokens));
    }
    const std::optional<cache::InheritedPart> part = cache::inherited_part(
        invalidation, own.span, own.span.begin, hashes.tokens().subspan(own.span.begin - own.header.begin));
    if (part && !cache::is_coincidental_match(own.span, part->end)) {
        const size_t inherited = part->end - own.header.begin;
        kept = std::max(kept, inherited);
        Trace heir{.header = own.header, .span = part->heir};
        heir.header.tokens.resize(inherited);
        put_trace(bucket,
                  {invalidation.name, invalidation.version, address.anchor, short_hex(hashes.at(inherited))},
                  heir, Retention::urgent, timeout);
    }
    if (kept < hashes.tokens().size()) remove_from(bucket, hashes, kept, timeout);
}

/// Purges and removes every invalidated trace of the document that `address` names.
void purge_traces(Bucket& bucket, TraceAddress address, const Invalidation& invalidation,
                  const Timeout& timeout) {
    for (const std::string& entry : bucket.entries({.folder = address.pointer_folder()}, timeout)) {
        const auto [version, anchor, end] = parts_of(entry);
        address = {address.name, parse_number<int64_t>(version, 16).value_or(0), anchor, end,
                   address.is_stored};
        if (address.version >= invalidation.version) continue;
        purge_trace(bucket, address, invalidation, timeout);
        bucket.remove(std::array{address.trace(), address.pointer()}, timeout);
    }
}

}  // namespace

void remove_sequence(Bucket& bucket, const PrefixHashes& hashes, size_t kept, const Timeout& timeout) {
    const size_t length = hashes.tokens().size();
    if (kept >= length) return;
    // If the last page is whole, the folder after it shows whether another sequence continues from there.
    std::vector<std::string> folders;
    for (size_t page = kept / kPageTokens; page <= length / kPageTokens; ++page)
        folders.push_back(folder_of(hashes, page));
    const std::vector<std::vector<ObjectName>> listings = list_entries(bucket, folders, kNoLimit, timeout);

    std::vector<std::string> names;
    bool is_needed = false;
    for (size_t i = listings.size(); i-- > 0 && !is_needed;) {
        const size_t page = kept / kPageTokens + i;
        size_t shared = kept;
        for (const ObjectName& entry : listings[i]) {
            const size_t common = entry.matching_tokens(hashes, page);
            if (common == entry.count) continue;
            is_needed = true;
            shared = std::max(shared, page * kPageTokens + common);
        }
        for (const ObjectName& entry : listings[i]) {
            if (entry.matching_tokens(hashes, page) == entry.count &&
                page * kPageTokens + entry.count > shared)
                names.push_back(entry.name);
        }
    }
    bucket.remove(names, timeout);
}

void write_trace(Bucket& bucket, const PrefixHashes& hashes, const DocumentSpan& span,
                 const Timeout& timeout) {
    const size_t first = span.begin / kPageTokens * kPageTokens;
    const size_t end = std::min(span.end, hashes.tokens().size());
    if (end <= span.coincidence_end()) return;
    put_trace(bucket,
              {.name = span.name,
               .version = span.is_stored ? span.version : 0,  // Or each request would write a new trace.
               .anchor = short_hex(hashes.at(span.coincidence_end() + 1)),
               .end = short_hex(hashes.at(end)),
               .is_stored = span.is_stored},
              {.header = {.parent = hashes.at(first),
                          .begin = first,
                          .tokens = {std::from_range, hashes.tokens().subspan(first, end - first)}},
               .span = span},
              span.is_stored ? Retention::permanent : Retention::cached, timeout);
}

void write_claim_trace(Bucket& bucket, const Key& root, const DocumentClaim& claim, const Timeout& timeout) {
    const size_t end = claim.span.is_private ? claim.span.coincidence_end() + 1 : claim.tokens.size();
    const PrefixHashes hashes(root, TokenSpan(claim.tokens).first(end));
    if (claim.span.is_private) {
        const size_t page = (end - 1) / kPageTokens;
        const std::string folder = folder_of(hashes, page);
        const auto has_start = [&](const ObjectName& entry) {
            return page * kPageTokens + entry.matching_tokens(hashes, page) >= end;
        };
        if (std::ranges::none_of(list_entries(bucket, {&folder, 1}, kNoLimit, timeout).front(), has_start))
            return;
    }
    write_trace(bucket, hashes, claim.span, timeout);
}

void purge(Bucket& bucket, const Invalidation& invalidation, const Timeout& timeout) {
    purge_traces(bucket, {.name = invalidation.name}, invalidation, timeout);
    if (invalidation.text)
        purge_traces(bucket, {.name = *invalidation.text, .is_stored = false}, invalidation, timeout);
}

}  // namespace reprise::remote
