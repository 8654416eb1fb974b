#include "base/os/pinned_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <ranges>
#include <thread>
#include <vector>

#include "base/log.h"
#include "base/os/machine.h"

namespace reprise {
namespace {

/// Whether any process has the file open for writing, in which case the kernel refuses a read lease. False if
/// leases are not allowed, as on another user's file.
bool has_writer(const File& file) {
    // A writer that opens the file during the lease raises a signal. The default, SIGIO, would kill us.
    ::fcntl(file.descriptor(), F_SETSIG, SIGURG);
    if (::fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
    ::fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
    return false;
}

/// Whether any further change would alter the stamp. File times have a coarse resolution, so a change right
/// after another may leave the stamp as it is. So may the rest of a long write, and writes through a mapping
/// until the kernel flushes it.
bool is_stable(const File& file, const File::Stamp& stamp) {
    using namespace std::chrono_literals;
    const std::chrono::nanoseconds changed(stamp.changed_ns);
    const auto age = std::chrono::abs(Env::system().wall_time().time_since_epoch() - changed);
    const std::chrono::milliseconds tick = changed % 1s == 0s ? 2s : 20ms;
    return age > 1min || (age > tick && !has_writer(file));
}

Key hash_content(const File& file) {
    log::info("hashing {}, to tell its state from other models'", file.path().string());
    Hasher hasher;
    std::vector<std::byte> buffer(kMiB);
    uint64_t offset = 0;
    while (const size_t count = file.read_at(offset, buffer)) {
        hasher.bytes(std::span(buffer).first(count));
        offset += count;
    }
    return hasher.finish();
}

FileChanged overwritten(const File& file) {
    return FileChanged(fmt::format(
        "{} has changed since it was opened: copy the old content back, or restart to load the new. To "
        "replace a file that is in use, write a new one and rename it",
        file.path().string()));
}

}  // namespace

PinnedFile::PinnedFile(const std::filesystem::path& path, DigestCache digests)
    : file_(File::open(path)),
      alias_(fmt::format("/proc/self/fd/{}", file_.descriptor())),
      digests_(std::move(digests)),
      accepted_(wait_until_stable()) {}

PinnedFile::~PinnedFile() {
    if (watch_ >= 0) ::close(watch_);
}

std::string PinnedFile::unalias(std::string message) const {
    if (const size_t at = message.find(alias_); at != std::string::npos)
        message.replace(at, alias_.size(), path().native());
    return message;
}

Key PinnedFile::digest() {
    const std::scoped_lock lock(mutex_);
    if (!digest_) digest_ = digest_at(accepted_);
    if (!digest_) throw overwritten(file_);
    return *digest_;
}

uint64_t PinnedFile::verify() {
    const std::scoped_lock lock(mutex_);
    refresh();
    return change_count_;
}

void PinnedFile::watch_writes() {
    digest();
    const std::scoped_lock lock(mutex_);
    if (watch_ >= 0) return;
    // Without a watch, every change of the stamp goes on counting as a write.
    watch_ = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch_ >= 0 && ::inotify_add_watch(watch_, alias_.c_str(), IN_MODIFY) < 0)
        ::close(std::exchange(watch_, -1));
    if (file_.stamp() != accepted_.stamp) ++change_count_;  // The watch has missed it.
}

void PinnedFile::repin() {
    const std::scoped_lock lock(mutex_);
    accepted_ = wait_until_stable();
    rejected_.reset();
    digest_.reset();
}

/// Gives a writer a moment to finish: it may be writing the same bytes.
PinnedFile::Observation PinnedFile::wait_until_stable() const {
    const auto deadline = Env::system().now() + std::chrono::milliseconds(2100);
    while (true) {
        const File::Stamp stamp = file_.stamp();
        const bool stable = is_stable(file_, stamp);
        if (stable || Env::system().now() > deadline) return {stamp, stable};
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}

/// Returns nothing if the stamp changes before the file is fully hashed.
std::optional<Key> PinnedFile::digest_at(const Observation& observed) const {
    if (const std::optional<Key> known = digests_.find(observed.stamp)) return known;
    if (file_.stamp() != observed.stamp) return std::nullopt;
    const Key key = hash_content(file_);
    if (file_.stamp() != observed.stamp) return std::nullopt;
    if (observed.is_stable) digests_.remember(observed.stamp, key);
    return key;
}

/// Accepts the file's present stamp, or throws.
void PinnedFile::refresh() {
    constexpr int kMaxTries = 3;
    const File::Stamp stamp = file_.stamp();
    if (stamp == accepted_.stamp) return;
    for (int tries = 0; digest_ && stamp != rejected_ && tries < kMaxTries; ++tries) {
        const Observation now = wait_until_stable();
        if (now.stamp.bytes != accepted_.stamp.bytes) break;
        const std::optional<Key> found = digest_at(now);
        if (!found) continue;
        if (found != digest_) {
            if (now.is_stable) rejected_ = now.stamp;
            break;
        }
        accepted_ = now;
        if (may_have_been_written()) ++change_count_;
        return;
    }
    throw overwritten(file_);
}

/// Whether the file may have been written since the last call.
bool PinnedFile::may_have_been_written() const {
    if (watch_ < 0) return true;
    bool has_events = false;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the descriptor is non-blocking.
    for (std::array<std::byte, 1024> events{}; ::read(watch_, events.data(), events.size()) > 0;)
        has_events = true;
    return has_events;
}

PinnedFile& PinnedFiles::pin(const std::filesystem::path& path) {
    return files_.try_emplace(path, path, digests_).first->second;
}

PinnedFile* PinnedFiles::pin_beside(const PinnedFile& file, const std::string& suffix) {
    if (const auto known = beside_.find(&file); known != beside_.end()) return known->second;
    std::error_code absent;
    const std::filesystem::path path = std::filesystem::weakly_canonical(file.path(), absent).concat(suffix);
    PinnedFile* const found = std::filesystem::exists(path, absent) ? &pin(path) : nullptr;
    return beside_[&file] = found;
}

void PinnedFiles::take_digests() {
    for (PinnedFile& file : files_ | std::views::values) file.digest();
}

uint64_t PinnedFiles::verify() {
    uint64_t sum = 0;
    for (PinnedFile& file : files_ | std::views::values) sum += file.verify();
    return sum;
}

void PinnedFiles::repin() {
    for (PinnedFile& file : files_ | std::views::values) file.repin();
}

void PinnedFiles::read(const std::function<void()>& load) {
    const uint64_t before = verify();
    const auto confirm = [&] {
        if (verify() != before)
            throw FileChanged("one of the model's files changed while it was being loaded: try again");
    };
    try {
        load();
    } catch (...) {
        confirm();
        throw;
    }
    confirm();
}

}  // namespace reprise
