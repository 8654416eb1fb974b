#include "base/os/env.h"

#include <gtest/gtest.h>

#include "base/os/file.h"
#include "temp_dir.h"

namespace reprise {
namespace {

using namespace std::chrono_literals;

TEST(SystemEnv, TellsAMissingFileFromOneThatCannotBeExamined) {
    const TempDir folder;
    Env& env = Env::system();
    File::create(folder.path() / "file").write(std::as_bytes(std::span("abc", 3)));
    EXPECT_EQ(env.stat(folder.path() / "file").value_or(FileStamp()).bytes, 3);
    EXPECT_EQ(env.list(folder.path()), std::vector{folder.path() / "file"});
    EXPECT_FALSE(env.stat(folder.path() / "missing"));
    EXPECT_TRUE(env.list(folder.path() / "missing").empty());

    std::filesystem::create_symlink("loop", folder.path() / "loop");
    EXPECT_THROW(env.stat(folder.path() / "loop"), IoError);
    EXPECT_THROW(env.list(folder.path() / "loop"), IoError);
}

ProcessResult run_shell(const std::string& script, std::chrono::milliseconds timeout = 60s) {
    return Env::system().run({.program = "/bin/sh",
                              .arguments = {"-c", script},
                              .input = "some input",
                              .timeout = timeout,
                              .max_output_bytes = 100,
                              .max_memory_bytes = uint64_t{1} << 30U});
}

TEST(SystemEnv, RunsAChildProcessWithinItsLimits) {
    using enum ProcessResult::Status;
    const ProcessResult result = run_shell("cat");
    EXPECT_EQ(result.status, succeeded);
    EXPECT_EQ(result.output, "some input");
    EXPECT_EQ(run_shell("exit 1").status, failed);
    EXPECT_EQ(run_shell("exec yes").status, output_too_long);
    EXPECT_EQ(run_shell("exec sleep 60", 10ms).status, timed_out);
    EXPECT_THROW(Env::system().run({.program = "/no/such/program"}), IoError);
}

}  // namespace
}  // namespace reprise
