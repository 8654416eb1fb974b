#include "cache/remote/fetch.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "base/os/machine.h"
#include "cache/remote/names.h"
#include "kv/packed_state.h"

namespace reprise::remote {
namespace {

using namespace std::chrono_literals;

// Checkpoints are searched for in this many pages before the end of a match, where chat turns and pins put
// them, and at this many of the positions that the query suggests.
constexpr size_t kCheckpointPages = 12;
constexpr size_t kMaxLandmarks = 4;
constexpr size_t kMaxEntries = 256;

constexpr auto kLookupTimeout = 2s;

/// Prefill must be faster by this much before the remote is skipped. A smaller difference is noise.
constexpr double kMarginSeconds = 0.1;

/// Sets a download's deadline until the model's prefill speed has been measured.
constexpr double kDefaultSecondsPerToken = 0.005;

class PrefixFetcher {
public:
    PrefixFetcher(Bandwidths& bandwidths, const Key& root, const disk::PrefixQuery& query, kv::KvPool& memory,
                  std::stop_token stop)
        : bandwidths_(bandwidths),
          query_(query),
          memory_(memory),
          shape_(memory.shape()),
          hashes_(root, query.tokens),
          stop_(std::move(stop)),
          first_page_(query.held / kPageTokens) {}

    void run(Bucket& bucket) {
        if (!is_faster_than_prefill(bandwidths_.lookups.seconds_for(1), query_.limit)) return;
        locate(bucket);
        plan();
        download(bucket);
    }

    /// The prefix made of the records that have arrived. Valid even if run() threw.
    Fetched result() && {
        kv::Prefix prefix{.length = query_.held, .pages = query_.start.pages};
        for (Item& item : items_) {
            if (item.is_damaged || (is_complete_ && !item.is_received))
                found_.unreadable.push_back(item.name);
            found_.met_damage |= item.is_damaged;
            if (item.kind == RecordKind::checkpoint) {
                prefix.checkpoint = std::move(item.checkpoint);
            } else if (item.begin <= prefix.length && item.end > prefix.length) {
                prefix.pages.resize(item.begin / kPageTokens);
                prefix.pages.push_back(std::move(item.page));
                prefix.length = item.end;
            }
            if (item.kind == RecordKind::cells && item.end > found_.matched && item.end > item.begin) {
                found_.matched = item.end;
                found_.continuation = std::move(item.continuation);
            }
        }
        found_.held = prefix.length < target_length_ ? prefix.length : found_.matched;
        if (prefix.checkpoint && prefix.checkpoint->position > prefix.length) prefix.checkpoint = nullptr;
        prefix.length = std::min(prefix.length, query_.limit);
        if (shape_.needs_checkpoints()) prefix.length = prefix.checkpoint ? prefix.checkpoint->position : 0;
        if (prefix.length > query_.start.length) found_.prefix = std::move(prefix);
        found_.priority = kv::Priority::reused;
        return std::move(found_);
    }

private:
    struct Item {
        std::string name;
        RecordKind kind = RecordKind::cells;
        size_t begin = 0;
        size_t end = begin;  ///< Once it is received, the end of the tokens that match the query.
        bool is_received = false;
        bool is_damaged = false;
        kv::Page page;
        Tokens continuation;
        kv::CheckpointRef checkpoint;
    };

    [[nodiscard]] double prefill_seconds(size_t length, double unknown) const {
        return static_cast<double>(length - query_.start.length) *
               (query_.seconds_per_token > 0 ? query_.seconds_per_token : unknown);
    }

    [[nodiscard]] bool is_faster_than_prefill(double seconds, size_t length) const {
        return query_.seconds_per_token == 0 || seconds <= prefill_seconds(length, 0) + kMarginSeconds;
    }

    [[nodiscard]] std::set<size_t> pages_to_list() const {
        std::set<size_t> listed;
        if (whole_pages_ * kPageTokens < query_.tokens.size()) listed.insert(whole_pages_);
        if (!shape_.needs_checkpoints()) return listed;
        const size_t earliest = query_.start.length / kPageTokens;
        for (size_t page = std::max(earliest, whole_pages_ - std::min(whole_pages_, kCheckpointPages - 1));
             page < whole_pages_; ++page) {
            listed.insert(page);
        }
        for (const size_t landmark :
             query_.checkpoint_hints | std::views::reverse | std::views::take(kMaxLandmarks)) {
            if (landmark > query_.start.length && landmark <= whole_pages_ * kPageTokens)
                listed.insert((landmark - 1) / kPageTokens);
        }
        return listed;
    }

    void locate(Bucket& bucket) {
        const Clock::time_point start = Clock::now();
        const Timeout timeout{.idle = kReadTimeout, .deadline = start + kLookupTimeout, .stop = stop_};
        whole_pages_ =
            first_missing_page(bucket, hashes_, first_page_, query_.tokens.size() / kPageTokens, timeout);
        available_ = std::max(query_.held, whole_pages_ * kPageTokens);

        const std::set<size_t> listed = pages_to_list();
        std::vector<std::string> folders;
        folders.reserve(listed.size());
        for (const size_t page : listed) folders.push_back(folder_of(hashes_, page));
        const auto listings = list_entries(bucket, folders, kMaxEntries, timeout);
        bandwidths_.lookups.record(1, start);
        for (const auto& [page, entries] : std::views::zip(listed, listings)) {
            for (const ObjectName& entry : entries) {
                const size_t common = entry.matching_tokens(hashes_, page);
                const size_t end = page * kPageTokens + common;
                if (entry.kind == RecordKind::checkpoint && common == entry.count) checkpoints_.insert(end);
                if (entry.kind != RecordKind::cells || page != whole_pages_ || end <= available_) continue;
                available_ = end;
                tail_ = entry.name;
            }
        }
    }

    void plan() {
        size_t length = std::min(available_, query_.limit);
        if (shape_.needs_checkpoints()) {
            const auto after = checkpoints_.upper_bound(length);
            length = after == checkpoints_.begin() ? 0 : *std::prev(after);
        }
        if (length > query_.start.length) {
            bytes_ = (divide_up(length, kPageTokens) - std::min(first_page_, length / kPageTokens)) *
                         shape_.full.page_bytes() +
                     shape_.checkpoint_bytes(length);
            if (!is_faster_than_prefill(bandwidths_.bytes.seconds_for(static_cast<double>(bytes_)), length))
                return;
            target_length_ = length;
        }
        for (size_t page = first_page_;
             query_.held < target_length_ && page < whole_pages_ && page * kPageTokens < target_length_;
             ++page) {
            items_.push_back({.name = name_of(hashes_, RecordKind::cells, (page + 1) * kPageTokens),
                              .begin = page * kPageTokens});
        }
        // Even if the partial page is not reused, it shows where the prompt diverges, and so where to pin a
        // checkpoint.
        if (tail_) items_.push_back({.name = *tail_, .begin = whole_pages_ * kPageTokens});
        if (target_length_ > 0 && shape_.needs_checkpoints()) {
            items_.push_back({.name = name_of(hashes_, RecordKind::checkpoint, target_length_),
                              .kind = RecordKind::checkpoint,
                              .begin = target_length_});
        }
    }

    void download(Bucket& bucket) {
        if (items_.empty()) return;
        const Clock::time_point start = Clock::now();
        const std::chrono::duration<double> allowed(std::max(
            1.0, prefill_seconds(std::max(target_length_, query_.start.length), kDefaultSecondsPerToken)));
        std::atomic<uint64_t> received = 0;
        const auto take = [&](size_t index, std::span<const std::byte> bytes) {
            received += bytes.size();
            Item& item = items_[index];
            const std::optional<disk::RecordView> record = disk::parse_record(bytes);
            item.is_received = true;
            item.is_damaged = !record || !accept(item, *record);
        };
        // A small download measures latency, not bandwidth.
        const auto record_bandwidth = [&] {
            if (bytes_ >= kMiB) bandwidths_.bytes.record(static_cast<double>(received), start);
        };
        try {
            bucket.get(std::ranges::to<std::vector>(items_ | std::views::transform(&Item::name)), bytes_,
                       take,
                       {.idle = kReadTimeout,
                        .deadline = start + std::chrono::duration_cast<Clock::duration>(allowed),
                        .stop = stop_});
        } catch (const RemoteError& failure) {
            if (failure.cause() == RemoteError::Cause::deadline_exceeded) record_bandwidth();
            throw;
        }
        record_bandwidth();
        is_complete_ = true;
    }

    /// Unpacks the record into `item`. False if it is not the record that its name implies.
    bool accept(Item& item, const disk::RecordView& record) const {
        const auto& [header, payload] = record;
        if (header.kind != item.kind || header.begin != item.begin || header.parent != hashes_.at(item.begin))
            return false;
        if (item.kind == RecordKind::checkpoint) {
            item.checkpoint = kv::unpack_checkpoint(memory_, item.begin, payload);
            return item.checkpoint != nullptr;
        }
        const size_t count = header.tokens.size();
        const size_t common = common_prefix(header.tokens, hashes_.tokens().subspan(item.begin));
        if (count > kPageTokens || payload.size() != count * shape_.full.token_bytes()) return false;
        if (item.name != tail_ && common < kPageTokens) return false;
        item.page = memory_.full().allocate();
        shape_.full.unpack(payload, {.end = count}, item.page.get());
        item.end = item.begin + common;
        if (item.end < query_.tokens.size())
            item.continuation.assign_range(TokenSpan(header.tokens).subspan(common));
        return true;
    }

    Bandwidths& bandwidths_;
    const disk::PrefixQuery& query_;
    kv::KvPool& memory_;
    const kv::KvSpec& shape_;
    PrefixHashes hashes_;
    std::stop_token stop_;
    size_t first_page_;  ///< The first page that the caller does not have whole.

    size_t whole_pages_ = 0;           ///< How many leading pages the caller or the bucket has.
    std::optional<std::string> tail_;  ///< The partial page after those with the longest match.
    size_t available_ = 0;             ///< How many tokens those pages and `tail_` match.
    std::set<size_t> checkpoints_;

    size_t target_length_ = 0;  ///< The length of the prefix to fetch.
    uint64_t bytes_ = 0;
    std::vector<Item> items_;  ///< In the order of their tokens.
    bool is_complete_ = false;
    Fetched found_;
};

}  // namespace

Fetched fetch_prefix(RemoteStore& store, Bandwidths& bandwidths, const Key& root,
                     const disk::PrefixQuery& query, kv::KvPool& memory, const std::stop_token& stop) {
    if (!store.is_up()) return {};
    PrefixFetcher fetch(bandwidths, root, query, memory, stop);
    store.attempt([&](Bucket& bucket) { fetch.run(bucket); });
    return std::move(fetch).result();
}

}  // namespace reprise::remote
