#include "base/os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

namespace reprise {
namespace {

using Deadline = std::chrono::steady_clock::time_point;
using Status = ProcessResult::Status;

void check_call(bool succeeded, const ProcessSpec& spec) {
    if (!succeeded) throw IoError("run", spec.program, errno);
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    [[nodiscard]] int get() const { return number_; }

private:
    int number_;
};

/// A running child process. The destructor kills it.
class ChildProcess {
public:
    ChildProcess(const ProcessSpec& spec, const Descriptor& input, const Descriptor& output) {
        std::vector<const char*> arguments{spec.program.c_str()};
        for (const std::string& argument : spec.arguments) arguments.push_back(argument.c_str());
        arguments.push_back(nullptr);
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
        const int failure = posix_spawn(&id_, spec.program.c_str(), &actions, nullptr,
                                        const_cast<char**>(arguments.data()), environ);
        posix_spawn_file_actions_destroy(&actions);
        if (failure != 0) throw IoError("run", spec.program, failure);
        const rlimit memory{.rlim_cur = spec.max_memory_bytes, .rlim_max = spec.max_memory_bytes};
        prlimit(id_, RLIMIT_AS, &memory, nullptr);
    }
    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;

    ~ChildProcess() {
        if (id_ == 0) return;
        kill(id_, SIGKILL);
        while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
    }

    Status wait(Deadline deadline) {
        int status = 0;
        while (waitpid(id_, &status, WNOHANG) == 0) {
            if (Deadline::clock::now() > deadline) return Status::timed_out;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        id_ = 0;
        return status == 0 ? Status::succeeded : Status::failed;
    }

private:
    pid_t id_ = 0;
};

/// Reads until the child closes the pipe, or until a limit is reached.
ProcessResult read_output(const ProcessSpec& spec, const Descriptor& pipe, Deadline deadline) {
    std::string output;
    std::string block(64 * 1024UZ, '\0');
    while (output.size() <= spec.max_output_bytes) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now());
        if (left.count() <= 0) return {.status = Status::timed_out};
        pollfd ready{.fd = pipe.get(), .events = POLLIN};
        if (poll(&ready, 1, static_cast<int>(left.count())) <= 0) continue;
        const ssize_t count = read(pipe.get(), block.data(), block.size());
        if (count == 0) return {.status = Status::succeeded, .output = std::move(output)};
        check_call(count > 0, spec);
        output.append(block, 0, static_cast<size_t>(count));
    }
    return {.status = Status::output_too_long};
}

}  // namespace

ProcessResult run_child_process(const ProcessSpec& spec) {
    const Deadline deadline = Deadline::clock::now() + spec.timeout;
    const Descriptor input(memfd_create("input", MFD_CLOEXEC));
    check_call(input.get() >= 0, spec);
    check_call(pwrite(input.get(), spec.input.data(), spec.input.size(), 0) == std::ssize(spec.input), spec);
    std::array<int, 2> ends{};
    check_call(pipe2(ends.data(), O_CLOEXEC) == 0, spec);
    const Descriptor output(ends[0]);
    ChildProcess child(spec, input, Descriptor(ends[1]));

    ProcessResult result = read_output(spec, output, deadline);
    if (result.status == Status::succeeded) result.status = child.wait(deadline);
    return result;
}

}  // namespace reprise
