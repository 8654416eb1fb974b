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

// Checkpoints are looked for in this many pages before a match ends, which is where turns and pins put them,
// and at this many landmarks.
constexpr size_t kCheckpointPages = 12;
constexpr size_t kMaxLandmarks = 4;
constexpr size_t kMaxEntries = 256;

constexpr auto kLongestLookup = 2s;

/// Computing must be quicker by this much before the remote is passed over. Less is noise.
constexpr double kMarginSeconds = 0.1;

/// Sets the time for a fetch while the model's own speed is not known.
constexpr double kGuessedSecondsPerToken = 0.005;

class Fetch {
public:
    Fetch(Bandwidths& speeds, const Key& root, const disk::PrefixQuery& search, kv::KvPool& memory,
          std::stop_token stop)
        : speeds_(speeds),
          search_(search),
          memory_(memory),
          shape_(memory.shape()),
          chain_(root, search.tokens),
          stop_(std::move(stop)),
          first_page_(search.held / kPageTokens) {}

    void run(Bucket& bucket) {
        if (!beats_computing(speeds_.lookups.seconds_for(1), search_.limit)) return;
        locate(bucket);
        plan();
        download(bucket);
    }

    /// Of what has come, also if run() failed.
    Fetched result() && {
        kv::Prefix prefix{.length = search_.held, .pages = search_.start.pages};
        for (Item& item : items_) {
            if (item.is_damaged || (is_complete_ && !item.has_come)) found_.unreadable.push_back(item.name);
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
                found_.onward = std::move(item.onward);
            }
        }
        found_.held = prefix.length < goal_ ? prefix.length : found_.matched;
        if (prefix.checkpoint && prefix.checkpoint->position > prefix.length) prefix.checkpoint = nullptr;
        prefix.length = std::min(prefix.length, search_.limit);
        if (shape_.needs_checkpoints()) prefix.length = prefix.checkpoint ? prefix.checkpoint->position : 0;
        if (prefix.length > search_.start.length) found_.prefix = std::move(prefix);
        found_.priority = kv::Priority::reused;
        return std::move(found_);
    }

private:
    struct Item {
        std::string name;
        RecordKind kind = RecordKind::cells;
        size_t begin = 0;
        size_t end = begin;  ///< Of the tokens that it has in common with the search, once it has come.
        bool has_come = false;
        bool is_damaged = false;
        kv::Page page;
        Tokens onward;
        kv::CheckpointRef checkpoint;
    };

    [[nodiscard]] double seconds_to_compute(size_t length, double unknown) const {
        return static_cast<double>(length - search_.start.length) *
               (search_.seconds_per_token > 0 ? search_.seconds_per_token : unknown);
    }

    [[nodiscard]] bool beats_computing(double seconds, size_t length) const {
        return search_.seconds_per_token == 0 || seconds <= seconds_to_compute(length, 0) + kMarginSeconds;
    }

    [[nodiscard]] std::set<size_t> pages_to_list() const {
        std::set<size_t> listed;
        if (whole_pages_ * kPageTokens < search_.tokens.size()) listed.insert(whole_pages_);
        if (!shape_.needs_checkpoints()) return listed;
        const size_t earliest = search_.start.length / kPageTokens;
        for (size_t page = std::max(earliest, whole_pages_ - std::min(whole_pages_, kCheckpointPages - 1));
             page < whole_pages_; ++page) {
            listed.insert(page);
        }
        for (const size_t landmark :
             search_.landmarks | std::views::reverse | std::views::take(kMaxLandmarks)) {
            if (landmark > search_.start.length && landmark <= whole_pages_ * kPageTokens)
                listed.insert((landmark - 1) / kPageTokens);
        }
        return listed;
    }

    void locate(Bucket& bucket) {
        const Clock::time_point start = Clock::now();
        const Timeout timeout{.silence = kBriefSilence, .deadline = start + kLongestLookup, .stop = stop_};
        whole_pages_ =
            first_missing(bucket, chain_, first_page_, search_.tokens.size() / kPageTokens, timeout);
        reach_ = std::max(search_.held, whole_pages_ * kPageTokens);

        const std::set<size_t> listed = pages_to_list();
        std::vector<std::string> folders;
        folders.reserve(listed.size());
        for (const size_t page : listed) folders.push_back(folder_of(chain_, page));
        const auto listings = list_entries(bucket, folders, kMaxEntries, timeout);
        speeds_.lookups.note(1, start);
        for (const auto& [page, entries] : std::views::zip(listed, listings)) {
            for (const ObjectName& entry : entries) {
                const size_t common = entry.agreement(chain_, page);
                const size_t end = page * kPageTokens + common;
                if (entry.kind == RecordKind::checkpoint && common == entry.count) checkpoints_.insert(end);
                if (entry.kind != RecordKind::cells || page != whole_pages_ || end <= reach_) continue;
                reach_ = end;
                tail_ = entry.name;
            }
        }
    }

    void plan() {
        size_t length = std::min(reach_, search_.limit);
        if (shape_.needs_checkpoints()) {
            const auto after = checkpoints_.upper_bound(length);
            length = after == checkpoints_.begin() ? 0 : *std::prev(after);
        }
        if (length > search_.start.length) {
            bytes_ = (divide_up(length, kPageTokens) - std::min(first_page_, length / kPageTokens)) *
                         shape_.full.page_bytes() +
                     shape_.checkpoint_bytes(length);
            if (!beats_computing(speeds_.bytes.seconds_for(static_cast<double>(bytes_)), length)) return;
            goal_ = length;
        }
        for (size_t page = first_page_;
             search_.held < goal_ && page < whole_pages_ && page * kPageTokens < goal_; ++page) {
            items_.push_back({.name = name_of(chain_, RecordKind::cells, (page + 1) * kPageTokens),
                              .begin = page * kPageTokens});
        }
        // Even if it is of no use, it shows where the prompt forks, and so where to pin.
        if (tail_) items_.push_back({.name = *tail_, .begin = whole_pages_ * kPageTokens});
        if (goal_ > 0 && shape_.needs_checkpoints()) {
            items_.push_back({.name = name_of(chain_, RecordKind::checkpoint, goal_),
                              .kind = RecordKind::checkpoint,
                              .begin = goal_});
        }
    }

    void download(Bucket& bucket) {
        if (items_.empty()) return;
        const Clock::time_point start = Clock::now();
        const std::chrono::duration<double> allowed(std::max(
            1.0, seconds_to_compute(std::max(goal_, search_.start.length), kGuessedSecondsPerToken)));
        std::atomic<uint64_t> received = 0;
        const auto take = [&](size_t index, std::span<const std::byte> bytes) {
            received += bytes.size();
            Item& item = items_[index];
            const std::optional<disk::RecordView> record = disk::parse_record(bytes);
            item.has_come = true;
            item.is_damaged = !record || !accept(item, *record);
        };
        // A small fetch shows the latency, and says nothing of the bandwidth.
        const auto note_speed = [&] {
            if (bytes_ >= kMiB) speeds_.bytes.note(static_cast<double>(received), start);
        };
        try {
            bucket.get(std::ranges::to<std::vector>(items_ | std::views::transform(&Item::name)), bytes_,
                       take,
                       {.silence = kBriefSilence,
                        .deadline = start + std::chrono::duration_cast<Clock::duration>(allowed),
                        .stop = stop_});
        } catch (const RemoteError& failure) {
            if (failure.kind() == RemoteError::Kind::overdue) note_speed();
            throw;
        }
        note_speed();
        is_complete_ = true;
    }

    /// False if the record is not what its name promised.
    bool accept(Item& item, const disk::RecordView& record) const {
        const auto& [header, payload] = record;
        if (header.kind != item.kind || header.begin != item.begin || header.parent != chain_.at(item.begin))
            return false;
        if (item.kind == RecordKind::checkpoint) {
            item.checkpoint = kv::unpack_checkpoint(memory_, item.begin, payload);
            return item.checkpoint != nullptr;
        }
        const size_t count = header.tokens.size();
        const size_t common = common_prefix(header.tokens, chain_.tokens().subspan(item.begin));
        if (count > kPageTokens || payload.size() != count * shape_.full.token_bytes()) return false;
        if (item.name != tail_ && common < kPageTokens) return false;
        item.page = memory_.full().allocate();
        shape_.full.unpack(payload, {.end = count}, item.page.get());
        item.end = item.begin + common;
        if (item.end < search_.tokens.size())
            item.onward.assign_range(TokenSpan(header.tokens).subspan(common));
        return true;
    }

    Bandwidths& speeds_;
    const disk::PrefixQuery& search_;
    kv::KvPool& memory_;
    const kv::KvSpec& shape_;
    PrefixHashes chain_;
    std::stop_token stop_;
    size_t first_page_;  ///< That the caller does not have whole.

    size_t whole_pages_ = 0;           ///< Of the search, that the caller or the bucket has.
    std::optional<std::string> tail_;  ///< The record that goes on furthest from those.
    size_t reach_ = 0;                 ///< The tokens of all that.
    std::set<size_t> checkpoints_;

    size_t goal_ = 0;  ///< The length of the prefix to fetch.
    uint64_t bytes_ = 0;
    std::vector<Item> items_;  ///< In the order of their tokens.
    bool is_complete_ = false;
    Fetched found_;
};

}  // namespace

Fetched fetch_prefix(RemoteStore& link, Bandwidths& speeds, const Key& root, const disk::PrefixQuery& search,
                     kv::KvPool& memory, const std::stop_token& stop) {
    if (!link.is_up()) return {};
    Fetch fetch(speeds, root, search, memory, stop);
    link.attempt([&](Bucket& bucket) { fetch.run(bucket); });
    return std::move(fetch).result();
}

}  // namespace reprise::remote
