#include "extractor/limits.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <utility>

#include "base/env_var.h"
#include "formats/extraction.h"

namespace reprise::extractor {
namespace {

std::chrono::milliseconds time_for_a_step;
std::string reply_when_too_slow;  // Made in advance, as a signal handler cannot.

void give_up(int /*signal*/) {
    _exit(write(STDOUT_FILENO, reply_when_too_slow.data(), reply_when_too_slow.size()) < 0 ? 1 : 0);
}

}  // namespace

void confine(std::chrono::milliseconds step_time) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::ofstream("/proc/self/oom_score_adj") << 1000;
    // A core file would hold the user's document.
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // Tesseract's threads spin while they wait for cores that a model is using.
    setenv("OMP_THREAD_LIMIT", "1", /*overwrite=*/0);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    time_for_a_step = step_time;
    reply_when_too_slow = formats::serialize(Error(ErrorKind::invalid, formats::kTakesTooLong));
    std::signal(SIGPROF, give_up);
    restart_timer();
}

void restart_timer() {
    const auto milliseconds = time_for_a_step.count();
    const itimerval timer{.it_value = {.tv_sec = milliseconds / 1000, .tv_usec = milliseconds % 1000 * 1000}};
    setitimer(ITIMER_PROF, &timer, nullptr);
}

std::filesystem::path library_prefix() {
    Dl_info library{};
    if (dladdr(dlsym(RTLD_DEFAULT, "zip_open_from_source"), &library) == 0) return "/usr";
    return std::filesystem::canonical(library.dli_fname).parent_path().parent_path();
}

std::optional<std::filesystem::path> find_program(std::string_view name) {
    const std::string folders =
        fmt::format("{}/bin:{}", library_prefix().native(), env_var({"PATH"}).value_or(""));
    for (const auto folder : std::views::split(folders, ':')) {
        std::filesystem::path program = std::filesystem::path(std::string_view(folder)) / name;
        // A relative folder is wherever the user's files lie.
        if (program.is_absolute() && Env::system().can_access(program, Env::Access::execute)) return program;
    }
    return std::nullopt;
}

ProcessResult run_program(std::string_view name, std::vector<std::string> arguments, std::string_view input) {
    const std::optional<std::filesystem::path> program = find_program(name);
    if (!program)
        throw Error(ErrorKind::unsupported,
                    fmt::format("needs {0}, which is not on PATH: install {0}", name));
    rlimit address_space{};
    getrlimit(RLIMIT_AS, &address_space);
    try {
        return Env::system().run({.program = *program,
                                  .arguments = std::move(arguments),
                                  .input = input,
                                  .timeout = time_for_a_step,
                                  .max_output_bytes = formats::kMaxFileBytes,
                                  .max_memory_bytes = address_space.rlim_cur});
    } catch (const IoError& error) {
        throw Error(ErrorKind::unavailable,
                    fmt::format("cannot be given to {}: {}", name, error.code().message()));
    }
}

}  // namespace reprise::extractor
