#include "cli/flags/command_line.h"

#include <set>

#include "cli/flags/flags.h"
#include "refusal.h"

namespace reprise::cli {
namespace {

Options parse(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin() + 1, {"--store", "unused"});
    return parse_command_line(arguments).value_or(Options{{.alias = "printed the help instead"}});
}

TEST(CommandLine, ReadsShortNamesOfSeveralLetters) {
    const Options options =
        parse({"serve", "-hf", "a/b:F16", "-ub", "7", "-np", "3", "-n", "5", "-b", "9", "-t", "2"});
    EXPECT_EQ(options.command, Command::serve);
    EXPECT_EQ(options.model,
              (app::ModelChoice{.kind = app::ModelChoice::Kind::repository, .name = "a/b:F16"}));
    EXPECT_EQ(options.runtime.engine.batch, 7);
    EXPECT_EQ(options.runtime.engine.slots, 3);
    EXPECT_EQ(options.defaults.max_tokens, 5);
    EXPECT_EQ(options.runtime.batch_limit, 9);
    EXPECT_EQ(options.runtime.engine.threads, 2);
}

TEST(CommandLine, ReadsUnderscoresInNamesButLeavesValuesAlone) {
    const Options options =
        parse({"serve", "--ctx_size=64", "--top_k", "3", "--alias", "--top_p", "--model=a_b=c"});
    EXPECT_EQ(options.runtime.engine.context, 64);
    EXPECT_EQ(options.defaults.sampling.top_k, 3);
    EXPECT_EQ(options.alias, "--top_p");
    EXPECT_EQ(options.model, (app::ModelChoice{.name = "a_b=c"}));
}

TEST(CommandLine, TakesTheLastOfARepeatedFlagAndMinusOneForTheDefault) {
    const Options options =
        parse({"serve", "-n", "5", "-n", "-1", "--seed", "-1", "-np", "-1", "--cache-ram", "-1"});
    EXPECT_EQ(options.defaults.max_tokens, std::nullopt);
    EXPECT_EQ(options.defaults.sampling.seed, std::nullopt);
    EXPECT_EQ(options.runtime.engine.slots, 4);
    EXPECT_EQ(options.runtime.cache_ram_mib, -1);
}

TEST(CommandLine, ReadsWhereTheModelGoes) {
    EXPECT_EQ(parse({"serve", "-ngl", "12"}).placement.gpu_layers, 12);
    EXPECT_EQ(parse({"serve", "-ngl", "all"}).placement.gpu_layers, -1);
    EXPECT_EQ(parse({"serve", "-ngl", "12", "-ngl", "auto"}).placement.gpu_layers, std::nullopt);
    EXPECT_THAT(parse({"serve", "-dev", "a,b"}).placement.devices,
                testing::Optional(testing::ElementsAre("a", "b")));
    EXPECT_TRUE(parse({"serve"}).placement.allows_gpu);
    EXPECT_TRUE(parse({"serve", "--kernels", "library"}).placement.allows_gpu);
    EXPECT_FALSE(parse({"serve", "--kernels", "exact"}).placement.allows_gpu);
}

TEST(CommandLine, TakesTheLastOfASwitchAndItsOpposite) {
    EXPECT_TRUE(parse({"serve", "--no-prefix-pin", "--prefix-pin"}).runtime.scheduler.checkpoints.pinning);
    EXPECT_FALSE(parse({"serve", "--prefix-pin", "--no-prefix-pin"}).runtime.scheduler.checkpoints.pinning);
}

TEST(CommandLine, LetsFlagsOverrideTheFlashProfileInAnyOrder) {
    EXPECT_EQ(parse({"serve", "--flash"}).runtime.engine.context, 1024);
    EXPECT_EQ(parse({"serve", "-c", "0", "--flash"}).runtime.engine.context, 0);
    EXPECT_EQ(parse({"serve", "--flash", "-c", "64"}).runtime.engine.context, 64);
    EXPECT_FALSE(parse({"serve", "--no-prefix-pin", "--flash"}).runtime.scheduler.checkpoints.pinning);
}

TEST(CommandLine, TakesAnyWordsAsTheQuestion) {
    using testing::ElementsAre;
    EXPECT_THAT(parse({"ask", "a.txt", "--json", "serve"}).arguments, ElementsAre("a.txt", "serve"));
    EXPECT_THAT(parse({"ask", "a.txt", "--", "-hf"}).arguments, ElementsAre("a.txt", "-hf"));
    EXPECT_THAT(parse({"ask", "a.txt", "[a, b]"}).arguments, ElementsAre("a.txt", "[a, b]"));
    EXPECT_THAT(parse({"ask", "-", "-d", "x", "b", "- or not?"}).arguments,
                ElementsAre("-", "b", "- or not?"));
}

TEST(CommandLine, TakesEachIdAsItIsWritten) {
    const Options options = parse({"ask", "-d", "[a,b]", "--document=-", "-d", "c d", "Why?"});
    EXPECT_THAT(options.client.documents, testing::ElementsAre("[a,b]", "-", "c d"));
    EXPECT_THAT(options.arguments, testing::ElementsAre("Why?"));
}

TEST(CommandLine, GivesOneNameToDifferentFlagsOfDifferentCommands) {
    EXPECT_EQ(parse({"ask", "Why?", "--api-key", "a,b"}).client.key, "a,b");
    EXPECT_TRUE(parse({"ask", "Why?", "--api-key", "a,b"}).listening.keys.is_empty());
    EXPECT_FALSE(parse({"serve", "--api-key", "a,b"}).listening.keys.is_empty());
}

TEST(CommandLine, NamesTheFlagThatIsWrong) {
    EXPECT_THAT([] { parse({"serve", "-nxyz", "9"}); }, is_refused("no flag -nxyz"));
    EXPECT_THAT([] { parse({"serve", "-ngl", "most"}); }, is_refused("a number of layers, all or auto"));
    EXPECT_THAT([] { parse({"serve", "-ctk", "q2_k"}); },
                is_refused("--cache-type-k must be one of f16, q8_0"));
    EXPECT_THAT([] { parse({"serve", "-fa", "-c"}); }, is_refused("--flash-attn"));
    EXPECT_THAT([] { parse({"serve", "-dev", "a,,b"}); }, is_refused("--device must be a list"));
    EXPECT_THAT([] { parse({"serve", "-c", "8k"}); }, is_refused("--ctx-size must be an integer"));
    EXPECT_THAT([] { parse({"serve", "--top-p", "nan"}); },
                is_refused("--top-p must be a number from 0 to 1"));
    EXPECT_THAT([] { parse({"serve", "--port", "65536"}); }, is_refused("--port"));
    EXPECT_THAT([] { parse({"serve", "--chat-template", "llama9"}); }, is_refused("llama3"));
    EXPECT_THAT([] { parse({"serve", "-m", "a", "-hf", "a/b"}); }, is_refused("--hf-repo"));
    EXPECT_THAT([] { parse({"serve", "-m"}); }, is_refused("--model"));
    EXPECT_THAT([] { parse({"ask", "a.txt", "Why?", "--port", "1"}); }, is_refused("--port"));
    EXPECT_THAT([] { parse({"ask"}); }, is_refused("QUESTION"));
}

TEST(Flags, HaveAVariableEachOfTheirOwn) {
    std::set<std::string> variables;
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : group.flags)
            EXPECT_TRUE(flag.renamed_env == kNoVariable || variables.insert(flag.env()).second) << flag.names;
    }
    EXPECT_THAT(variables,
                testing::IsSupersetOf({"LLAMA_ARG_CTX_SIZE", "LLAMA_ARG_HF_REPO", "LLAMA_ARG_N_PREDICT",
                                       "LLAMA_ARG_UBATCH", "LLAMA_OFFLINE"}));
}

}  // namespace
}  // namespace reprise::cli
