#include "documents/extract/formats.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"
#include "documents/extract/text.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr rlim_t kMaxAddressSpace = 1024 * kMiB;

[[noreturn]] void refuse_pdf(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

void require_call(bool holds) {
    if (!holds)
        throw Error(ErrorKind::unavailable, fmt::format("cannot be given to pdftotext: {}", errno_text()));
}

fs::path find_pdftotext() {
    std::vector<fs::path> folders;
    const char* listed = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): only main() sets any.
    for (const auto folder : std::views::split(std::string_view(listed != nullptr ? listed : ""), ':'))
        folders.emplace_back(std::string_view(folder));
    if (Dl_info library{}; dladdr(dlsym(RTLD_DEFAULT, "zip_open_from_source"), &library) != 0)
        folders.push_back(fs::path(library.dli_fname).parent_path().parent_path() / "bin");
    for (const fs::path& folder : folders) {
        // A relative one is wherever the user's files lie.
        if (folder.is_absolute() && access((folder / "pdftotext").c_str(), X_OK) == 0)
            return folder / "pdftotext";
    }
    throw Error(ErrorKind::unsupported,
                "is a PDF file, and pdftotext is not on PATH: install poppler, or give the text");
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) { require_call(number >= 0); }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(number_); }

    [[nodiscard]] int get() const { return number_; }

private:
    int number_;
};

/// A running pdftotext, which does not outlive this.
class Converter {
public:
    Converter(const Descriptor& input, const Descriptor& output) {
        const fs::path program = find_pdftotext();
        const auto arguments =
            std::to_array<const char*>({"pdftotext", "-q", "-enc", "UTF-8", "-nopgbrk", "-", "-", nullptr});
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
        const int failure = posix_spawn(&id_, program.c_str(), &actions, nullptr,
                                        const_cast<char**>(arguments.data()), environ);
        posix_spawn_file_actions_destroy(&actions);
        errno = failure;
        require_call(failure == 0);
        const rlimit memory{.rlim_cur = kMaxAddressSpace, .rlim_max = kMaxAddressSpace};
        prlimit(id_, RLIMIT_AS, &memory, nullptr);
    }
    Converter(const Converter&) = delete;
    Converter& operator=(const Converter&) = delete;

    ~Converter() {
        if (id_ == 0) return;
        kill(id_, SIGKILL);
        while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
    }

    /// Whether it ends well by `deadline`.
    bool succeeds(Clock::time_point deadline) {
        int status = 0;
        while (waitpid(id_, &status, WNOHANG) == 0) {
            if (Clock::now() > deadline) return false;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        id_ = 0;
        return status == 0;
    }

private:
    pid_t id_ = 0;
};

std::string read_all(const Descriptor& pipe, Clock::time_point deadline) {
    std::string text;
    std::string block(64 * 1024UZ, '\0');
    while (true) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
        if (left <= 0) refuse_pdf("is a PDF file that takes too long to read: give fewer pages, or the text");
        pollfd ready{.fd = pipe.get(), .events = POLLIN};
        if (poll(&ready, 1, static_cast<int>(left)) <= 0) continue;
        const ssize_t count = read(pipe.get(), block.data(), block.size());
        if (count == 0) return text;
        require_call(count > 0);
        text.append(block, 0, static_cast<size_t>(count));
        if (text.size() > kMaxTextBytes)
            refuse_pdf(
                fmt::format("holds more than {} MiB of text: give a part of it", kMaxTextBytes / kMiB));
    }
}

}  // namespace

std::string text_of_pdf(std::string_view bytes, std::chrono::seconds time_limit) {
    const Clock::time_point deadline = Clock::now() + time_limit;
    // In memory, so that the user's file is never left on a disk.
    const Descriptor input(memfd_create("pdf", MFD_CLOEXEC));
    require_call(pwrite(input.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
    std::array<int, 2> ends{};
    require_call(pipe2(ends.data(), O_CLOEXEC) == 0);
    const Descriptor output(ends[0]);
    Converter converter(input, Descriptor(ends[1]));

    std::string text = utf8::repair(read_all(output, deadline));
    if (!converter.succeeds(deadline)) {
        refuse_pdf(bytes.contains("/Encrypt") ? "is a PDF file with a password: give a copy without one"
                                              : "is a PDF file that is damaged or cut short: save it again");
    }
    // Fonts for formulas map some of their symbols to these.
    std::erase_if(text, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
    text.erase(text.find_last_not_of(" \t\n") + 1);
    if (text.empty()) refuse_pdf("is a PDF file with no text, as scanned pages are: run OCR on it first");
    return text;
}

}  // namespace reprise::documents
