#include "base/os/fork.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <thread>
#include <tuple>

#include "base/error.h"
#include "base/log.h"

namespace reprise {
namespace {

/// A file in memory, which a child writes and its parent then reads.
class SharedText {
public:
    SharedText() = default;
    SharedText(const SharedText&) = delete;
    SharedText& operator=(const SharedText&) = delete;
    ~SharedText() {
        if (descriptor_ >= 0) close(descriptor_);
    }

    [[nodiscard]] int descriptor() const { return descriptor_; }

    [[nodiscard]] std::string read() const {
        std::string text(static_cast<size_t>(std::max<off_t>(lseek(descriptor_, 0, SEEK_END), 0)), '\0');
        text.resize(
            static_cast<size_t>(std::max<ssize_t>(pread(descriptor_, text.data(), text.size(), 0), 0)));
        return text;
    }

private:
    int descriptor_ = memfd_create("text", MFD_CLOEXEC);
};

/// A child's result, in memory that it shares. Unlike a file, that works under a limit on the size of files.
struct SharedResult {
    size_t size;
    std::array<char, 65536> bytes;
};

/// Null if there is no memory.
std::shared_ptr<SharedResult> map_shared_result() {
    void* memory =
        mmap(nullptr, sizeof(SharedResult), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    return {static_cast<SharedResult*>(memory), [](SharedResult* result) { munmap(result, sizeof *result); }};
}

[[noreturn]] void run_as_child(std::chrono::seconds timeout, const std::function<std::string()>& function,
                               SharedResult& result, const SharedText& errors) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    for (const int number : {SIGINT, SIGTERM, SIGALRM}) std::ignore = std::signal(number, SIG_DFL);
    alarm(static_cast<unsigned>(timeout.count()));
    dup2(errors.descriptor(), STDERR_FILENO);
    log::set_level(log::Level::error);

    // OpenMP ties its threads to the one that started them, and would wait here for those of the parent.
    std::string text;
    std::thread([&] { text = function(); }).join();
    result.size = text.copy(result.bytes.data(), result.bytes.size());
    // _exit, because the destructors and the buffered output are the parent's.
    _exit(0);
}

ForkResult describe_end(int status, const std::string& errors) {
    using enum ForkResult::Status;
    if (!WIFSIGNALED(status)) return {.status = stopped, .text = "it gave no result"};
    const int number = WTERMSIG(status);
    if (number == SIGALRM) return {.status = stopped, .text = "it took too long"};
    if (!std::ranges::contains(std::array{SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}, number))
        return {.status = stopped, .text = fmt::format("it was stopped by signal {}", number)};
    const std::string reason =
        errors.empty() ? fmt::format("signal {}", number) : errors.substr(0, errors.find('\n'));
    return {.status = crashed, .text = fmt::format("it crashed ({})", reason)};
}

}  // namespace

ForkResult run_in_fork(std::chrono::seconds timeout, const std::function<std::string()>& function) {
    const std::shared_ptr<SharedResult> result = map_shared_result();
    const SharedText errors;
    const pid_t child = result && errors.descriptor() >= 0 ? fork() : -1;
    if (child < 0)
        return {.status = ForkResult::Status::stopped, .text = "it could not start: " + errno_text()};
    if (child == 0) run_as_child(timeout, function, *result, errors);

    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    // If SIGCHLD is ignored there is no status, so it is the text that shows a return.
    std::string text(result->bytes.data(), result->size);
    if (status != 0 || text.empty()) return describe_end(status, errors.read());
    return {.status = ForkResult::Status::returned, .text = std::move(text)};
}

}  // namespace reprise
