#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "cache/miss_reason.h"
#include "cli/client/connection.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

Json cache_state(const Options& options) {
    return connect(options, ModelUse::never)->describe_cache();
}

std::string tier_text(const Json& tier) {
    std::string held = size_text(tier.at("bytes"));
    if (!tier.contains("budget")) return held;
    if (tier["budget"].is_null()) return held + ", with no limit";
    return tier["budget"] == 0 ? "off" : fmt::format("{} of {}", held, size_text(tier["budget"]));
}

void print_row(std::string_view label, std::string_view value) {
    print(fmt::format("{:<10}", label), TextStyle::bold);
    print_line(value);
}

void print_totals(const Json& state) {
    const Json& totals = state.at("totals");
    if (totals.at("requests") == 0) {
        print_row("Requests", "none");
        return;
    }
    const uint64_t reused = totals.at("reused_tokens");
    const uint64_t tokens = reused + totals.at("read_tokens").get<uint64_t>();
    print_row("Requests", fmt::format("{} since {}", totals["requests"].dump(),
                                      time_text(state.at("timeline").at(0).at("time"))));
    print_row("Reused", fmt::format("{} of {} ({}%)", reused, counted(tokens, "token"),
                                    100 * reused / std::max(tokens, 1UZ)));
    print_row("Saved", fmt::format("about {:.1f} s of waiting", totals.at("saved_ms").get<double>() / 1000));
}

struct Explanation {
    std::string_view reason;
    std::string_view text;
};

constexpr auto kExplanations = std::to_array<Explanation>({
    {"never_seen", "No known prompt starts like it. `reprise warm` reads one ahead of time."},
    {"diverged", "It leaves the nearest known prompt early. Move what changes, such as a clock, to the end."},
    {"tool_order", cache::kToolOrderAdvice},
    {"no_checkpoint",
     "More of it is cached, but this model resumes only at checkpoints. If the next such prompt "
     "misses too, lower --prefix-min-gain or --checkpoint-min-step."},
    {"evicted", "More of it was cached once. Raise --cache-ram or --cache-disk."},
    {"damaged",
     "A file failed its checks, and was computed again. If this recurs, run `reprise cache verify`."},
    {"io_error", "A cache file could not be read, and was kept. If this recurs, check the log and the disk."},
    {"below_grid", "What it could reuse is less than one chunk of the prefix grid. Lower --prefix-grid."},
    {"cache_off", "The request's cache_prompt, or the flags, turned the cache off."},
});

/// On one line, with what cannot be seen spelled out.
std::string visible(const Json& text) {
    const std::string quoted = in_quotes(text.get<std::string>());
    return quoted.substr(1, quoted.size() - 2);
}

void print_difference(const Json& difference, size_t position) {
    print_line(fmt::format("  The first difference is at token {}:", position));
    print("    after  ");
    print_line("..." + visible(difference.at("before")), TextStyle::faint);
    print("    known  ");
    print_line(visible(difference.at("known")) + "...", TextStyle::gone);
    print("    sent   ");
    print_line(visible(difference.at("sent")) + "...", TextStyle::fresh);
}

void print_miss(const Json& miss) {
    const std::string reason = miss.at("reason");
    print_line(fmt::format("{}  {}  {}  {}", time_text(miss.at("time")), reason,
                           miss.at("route").get<std::string>(), miss.at("model").get<std::string>()),
               TextStyle::bold);
    print_line(fmt::format("  Reused {} of {} tokens and read {} in {:.2f} s{}.",
                           miss.at("reused_tokens").dump(), miss.at("prompt_tokens").dump(),
                           miss.at("read_tokens").dump(), miss.at("prompt_ms").get<double>() / 1000,
                           miss.at("finished") == true ? "" : ", unfinished"));
    for (const Explanation& explanation : kExplanations) {
        if (explanation.reason == reason) print_line(fmt::format("  {}", explanation.text));
    }
    if (!miss.at("difference").is_null()) print_difference(miss["difference"], miss.at("matched"));
}

}  // namespace

int show_cache(const Options& options) {
    const Json state = cache_state(options);
    if (options.client.json) {
        print_line(server::to_text(state));
        return EXIT_SUCCESS;
    }
    if (!state.at("ram").is_null()) print_row("RAM", tier_text(state["ram"]));
    print_row("Disk", tier_text(state.at("disk")));
    if (const Json weights = state.value("weights", Json::object()); weights.value("bytes", 0UZ) > 0) {
        print_row("Weights", fmt::format("{} in {}", size_text(weights["bytes"]),
                                         counted(weights.at("files"), "packed file")));
    }
    print_totals(state);
    for (const Json& tenant : state.value("tenants", Json::array())) {
        if (tenant.at("name") != tenant_of(options.client))
            print_row("Tenant", fmt::format("{} has {} more", tenant["name"].get<std::string>(),
                                            size_text(tenant.at("bytes"))));
    }
    return EXIT_SUCCESS;
}

int explain_misses(const Options& options) {
    const Json requests = cache_state(options).at("requests");
    Json misses = Json::array();
    for (const Json& request : requests) {
        if (request.at("reason") != "hit" && misses.size() < options.client.misses) misses.push_back(request);
    }
    if (options.client.json) {
        print_line(server::to_text({{"object", "list"}, {"data", std::move(misses)}}));
        return EXIT_SUCCESS;
    }
    if (misses.empty())
        print_line(requests.empty()
                       ? "No request is on record."
                       : fmt::format("No miss in the last {}.", counted(requests.size(), "request")));
    // The newest comes last, next to the prompt.
    for (size_t left = misses.size(); left > 0; --left) {
        print_miss(misses[left - 1]);
        if (left > 1) print("\n");
    }
    return EXIT_SUCCESS;
}

int clear_cache(const Options& options) {
    const ClientOptions& asked = options.client;
    const Json reply = connect(options, ModelUse::never)->clear_cache(asked.all_tenants);
    print_line(asked.json ? server::to_text(reply)
                          : "The cache is cleared. Documents are kept, and will be read again.");
    return EXIT_SUCCESS;
}

int verify_cache(const Options& options) {
    const Json found = connect(options, ModelUse::never)->verify_cache();
    const int status = found.at("clean") == true ? EXIT_SUCCESS : EXIT_FAILURE;
    if (options.client.json) {
        print_line(server::to_text(found));
        return status;
    }
    print_line(fmt::format("{} of {} passed.", counted(found.at("records"), "record"),
                           size_text(found.at("bytes"))));
    if (const size_t files = found.value("weights", 0UZ); files > 0)
        print_line(fmt::format("{} of packed weights passed.", counted(files, "file")));
    if (const size_t files = found.value("damaged_weights", 0UZ); files > 0)
        print_line(fmt::format("Dropped {} of packed weights.", counted(files, "damaged file")),
                   TextStyle::gone);
    for (const auto& [member, noun] :
         {std::pair("damaged", "damaged record"), {"missing", "missing record"}, {"strays", "stray file"}}) {
        if (found.at(member) != 0)
            print_line(fmt::format("Dropped {}.", counted(found[member], noun)), TextStyle::gone);
    }
    if (found.at("index_damaged") == true)
        print_line("The index was damaged, so the cache starts again empty.", TextStyle::gone);
    return status;
}

}  // namespace reprise::cli
