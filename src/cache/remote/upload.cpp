#include "cache/remote/upload.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/os/machine.h"
#include "cache/remote/names.h"
#include "cache/remote/removal.h"
#include "kv/packed_state.h"

namespace reprise::remote {
namespace {

// Limits of one batch, which is copied and then sent.
constexpr size_t kBatchRecords = 64;
constexpr uint64_t kBatchBytes = 8 * kMiB;

constexpr size_t kMaxListedEntries = 256;

class Uploader {
public:
    Uploader(Bucket& bucket, const disk::WeakSnapshot& snapshot, const kv::KvSpec& shape,
             const PrefixHashes& hashes, const Timeout& timeout)
        : bucket_(bucket), snapshot_(snapshot), shape_(shape), hashes_(hashes), timeout_(timeout) {}

    /// Uploads from page `first` on. False if a page had been freed, so that nothing after it was sent.
    bool run(size_t first) {
        const size_t length = snapshot_.tokens.size();
        std::vector<std::string> names;
        for (size_t end = (first + 1) * kPageTokens; end <= length; end += kPageTokens)
            names.push_back(name_of(hashes_, RecordKind::cells, end));
        const size_t pages = names.size();
        for (const auto& checkpoint : snapshot_.checkpoints)
            names.push_back(name_of(hashes_, RecordKind::checkpoint, checkpoint.position));
        const std::vector<bool> present = bucket_.has(names, Retention::cached, timeout_);

        bool is_whole = true;
        for (size_t i = 0; is_whole && i < pages; ++i) is_whole = present[i] || add_cells(first + i);
        if (is_whole && length % kPageTokens != 0 && !has_tail()) is_whole = add_cells(length / kPageTokens);
        for (size_t i = pages; is_whole && i < names.size(); ++i) {
            if (!present[i]) add_checkpoint(snapshot_.checkpoints[i - pages]);
        }
        send();
        return is_whole;
    }

private:
    /// Whether the bucket has a record that starts with all tokens of the last, partial page.
    bool has_tail() {
        const size_t page = snapshot_.tokens.size() / kPageTokens;
        const std::string folder = folder_of(hashes_, page);
        return std::ranges::any_of(list_entries(bucket_, {&folder, 1}, kMaxListedEntries, timeout_).front(),
                                   [&](const ObjectName& entry) {
                                       return entry.kind == RecordKind::cells &&
                                              entry.matching_tokens(hashes_, page) ==
                                                  snapshot_.tokens.size() % kPageTokens;
                                   });
    }

    bool add_cells(size_t number) {
        const kv::Page page = snapshot_.pages[number].lock();
        if (!page && shape_.full.page_bytes() > 0) return false;
        const size_t begin = number * kPageTokens;
        const kv::Cells cells = kv::cells_of(number, begin, snapshot_.tokens.size());
        add({.parent = hashes_.at(begin),
             .begin = begin,
             .tokens = {std::from_range, hashes_.tokens().subspan(begin, cells.size())}},
            kv::PackedState(shape_.full, page, cells));
        return true;
    }

    void add_checkpoint(const disk::WeakSnapshot::Checkpoint& wanted) {
        if (const kv::CheckpointRef checkpoint = wanted.state.lock()) {
            add({.kind = RecordKind::checkpoint,
                 .parent = hashes_.at(wanted.position),
                 .begin = wanted.position},
                kv::PackedState(shape_, checkpoint));
        }
    }

    void add(const disk::RecordHeader& header, const kv::PackedState& payload) {
        batch_.push_back(
            {name_of(hashes_, header.kind, header.end()), disk::encode_record(header, payload.parts())});
        bytes_ += payload.bytes();
        if (batch_.size() == kBatchRecords || bytes_ >= kBatchBytes) send();
    }

    void send() {
        bytes_ = 0;
        bucket_.put(std::exchange(batch_, {}), Retention::cached, timeout_);
    }

    Bucket& bucket_;
    const disk::WeakSnapshot& snapshot_;
    const kv::KvSpec& shape_;
    const PrefixHashes& hashes_;
    const Timeout& timeout_;
    std::vector<BucketObject> batch_;
    uint64_t bytes_ = 0;
};

}  // namespace

void upload(Bucket& bucket, const disk::WeakSnapshot& snapshot, const kv::KvSpec& shape,
            UploadCursors& cursors, const Timeout& timeout) {
    UploadCursors::Place place = cursors.take(snapshot);
    const bool continues_upload = place.progress.has_value();
    PrefixHashes hashes(std::move(place.keys), snapshot.tokens);

    // Traces are written before the state, so that a deletion can find all state that exists.
    for (const DocumentSpan& span : snapshot.documents) {
        const auto passes = [&](size_t end) {
            return snapshot.first_unsaved < end && end <= snapshot.tokens.size();
        };
        if (!continues_upload || passes(span.coincidence_end() + 1) || passes(span.end))
            write_trace(bucket, hashes, span, timeout);
    }
    // Pages that the request reused may have been evicted from the bucket, or never uploaded.
    const size_t fresh_page = snapshot.first_unsaved / kPageTokens;
    const size_t first =
        continues_upload ? fresh_page : first_missing_page(bucket, hashes, 0, fresh_page, timeout);
    if (Uploader(bucket, snapshot, shape, hashes, timeout).run(first))
        cursors.put(snapshot, std::move(hashes), {});
}

}  // namespace reprise::remote
