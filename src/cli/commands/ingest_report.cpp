#include "cli/commands/ingest_report.h"

#include <fmt/format.h>

#include <vector>

#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {

void IngestReport::add_skip(const std::string& file, Skip reason) {
    skipped.push_back({{"file", file}, {"reason", name_of(reason)}});
    ++skips[reason];
}

void IngestReport::add_failure(const std::string& file, const Error& failure) {
    failures.push_back({{"file", file}, {"message", failure.what()}});
    if (failure.kind() == ErrorKind::unavailable) retries.insert(file);
    if (status == 0) status = exit_status(failure.kind());
}

Json IngestReport::json() const {
    return {{"object", "list"},   {"data", entries},    {"deleted", deleted},
            {"skipped", skipped}, {"failed", failures}, {"unread", unread}};
}

std::string IngestReport::summary() const {
    std::vector<std::string> parts;
    for (const char* change : {"added", "updated", "unchanged", "deleted"}) {
        if (changes.contains(change)) parts.push_back(fmt::format("{} {}", changes.at(change), change));
    }
    std::vector<std::string> reasons;
    for (const auto& [reason, count] : skips) {
        const bool is_noun = reason == Skip::secret || reason == Skip::link || reason == Skip::picture;
        reasons.push_back(is_noun ? counted(count, name_of(reason))
                                  : fmt::format("{} {}", count, name_of(reason)));
    }
    if (!skips.empty())
        parts.push_back(fmt::format("{} skipped ({})", skipped.size(), joined(reasons, ", ")));
    if (!failures.empty()) parts.push_back(fmt::format("{} failed", failures.size()));

    std::string text = joined(parts, ", ") + '.';
    if (read_tokens > 0)
        text += fmt::format(" Read {} in {:.2f} s.", counted(read_tokens, "token"), read_ms / 1000);
    if (!unread.empty()) text += fmt::format(" Left {} unread.", counted(unread.size(), "document"));
    return text;
}

void announce_plan(const Json& plan) {
    if (const Json& read = plan.at("read"); !read.empty()) {
        const Json& seconds = plan.at("seconds");
        remark(fmt::format("To read: {} of {}, which need {} of state{}.",
                           counted(plan.at("tokens"), "token"), counted(read.size(), "document"),
                           size_text(plan.at("bytes")),
                           seconds.is_null() ? "" : " and about " + duration_text(seconds)));
    }
    if (plan.at("unread").empty()) return;
    const uint64_t used = plan.at("cached_bytes").get<uint64_t>() + plan.at("bytes").get<uint64_t>();
    const uint64_t unread = plan.at("unread_bytes");
    remark(
        fmt::format("No room for {}, which would need {} more: the cache keeps {} for documents, and the "
                    "cached ones take {}. A "
                    "document that is stored unread is read by its first question. To keep all, give "
                    "--cache-disk over {}.",
                    counted(plan["unread"].size(), "document"), size_text(unread),
                    size_text(plan.at("budget")), size_text(used), size_text(2 * (used + unread))));
}

}  // namespace reprise::cli
