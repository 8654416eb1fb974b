#include "cli/flags/unsupported_flags.h"

#include <fmt/format.h>

#include <ranges>

#include "cli/flags/command_line.h"
#include "cli/flags/flags.h"
#include "refusal.h"

namespace reprise::cli {
namespace {

TEST(UnsupportedFlags, AreNoneOfOurs) {
    for (const UnsupportedFlags& flags : unsupported_flags()) {
        const std::string names = fmt::format("{} {}", flags.switches, flags.valued);
        for (const auto name : std::views::split(names, ' '))
            EXPECT_EQ(flag_named(std::string_view(name)), nullptr) << std::string_view(name);
    }
}

TEST(UnsupportedFlags, LeaveWithTheirValuesButLeaveOursAlone) {
    const std::vector<std::string> line{"ask", "--prio", "-1", "-m", "--perf", "--no_perf", "--", "--perf"};
    const Translation translated = translate_unsupported_flags(line);
    EXPECT_THAT(translated.arguments, testing::ElementsAre("ask", "-m", "--perf", "--", "--perf"));
    EXPECT_THAT(translated.warnings, testing::ElementsAre(testing::StartsWith("--prio has no effect"),
                                                          testing::StartsWith("--no-perf has no effect")));
}

TEST(UnsupportedFlags, ExpandToFlagsThatExist) {
    for (const UnsupportedFlags& flags : unsupported_flags()) {
        if (!flags.text.starts_with("-hf ")) continue;
        const std::vector<std::string> line{"serve", "--store", "unused", std::string(flags.switches)};
        EXPECT_TRUE(parse_command_line(line).and_then([](const Options& options) { return options.model; }));
    }
}

}  // namespace
}  // namespace reprise::cli
