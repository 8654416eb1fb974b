#include "base/os/mapping_guard.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>
#include <new>
#include <sstream>
#include <string>
#include <tuple>
#include <utility>

#include "base/os/machine.h"
#include "base/os/mapped_memory.h"
#include "base/os/paging.h"

namespace reprise {
namespace {

struct Guards {
    std::mutex mutex;
    std::vector<MappingGuard*> all;
};

Guards& guards() {
    static Guards guards;
    // A copy of the process may load a model while another model's thread is here.
    constexpr auto kUnlock = [] { guards.mutex.unlock(); };
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { guards.mutex.lock(); }, kUnlock, kUnlock);
    return guards;
}

struct Unmap {
    size_t bytes;
    void operator()(void* start) const { munmap(start, bytes); }
};

std::unique_ptr<void, Unmap> map_anywhere(size_t bytes, int protection, int flags, int descriptor) {
    void* start = mmap(nullptr, bytes, protection, flags, descriptor, 0);
    return {start == MAP_FAILED ? nullptr : start, Unmap(bytes)};
}

/// A line of /proc/self/maps.
struct MapsEntry {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    uint64_t offset = 0;
    std::pair<std::string, std::string> file;  ///< Its device and inode.
};

/// On overlayfs and Btrfs, /proc/self/maps shows other device and inode numbers than fstat does. So this maps
/// the file itself to learn which numbers to look for.
std::vector<MapsEntry> mappings_of(const File& file) {
    const auto probe = map_anywhere(1, PROT_READ, MAP_SHARED, file.descriptor());
    if (!probe) return {};  // Then nobody else can have mapped it.
    std::vector<MapsEntry> entries;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        MapsEntry entry;
        char dash = 0;
        std::string permissions;
        std::istringstream(line) >> std::hex >> entry.begin >> dash >> entry.end >> permissions >>
            entry.offset >> entry.file.first >> entry.file.second;
        if (permissions.ends_with('s')) entries.push_back(std::move(entry));
    }
    const auto found = std::ranges::find(entries, std::bit_cast<uintptr_t>(probe.get()), &MapsEntry::begin);
    if (found == entries.end())
        throw Error(ErrorKind::unavailable, "cannot read /proc/self/maps: mount /proc, and start again");
    std::erase_if(entries, [ours = *found](const MapsEntry& entry) {
        return entry.file != ours.file || entry.begin == ours.begin;
    });
    return entries;
}

FileChanged changed_in_use(const PinnedFile& file) {
    return FileChanged(fmt::format(
        "{} was being written, or could not be read, while it was in use: try again", file.path().string()));
}

}  // namespace

MappingGuard::MappingGuard(std::vector<PinnedFile*> files)
    : files_(std::move(files)), trap_([this](uintptr_t address) { return fill_with_zeros(address); }) {
    const std::scoped_lock lock(guards().mutex);
    guards().all.push_back(this);
}

MappingGuard::~MappingGuard() {
    const std::scoped_lock lock(guards().mutex);
    std::erase(guards().all, this);
}

void MappingGuard::find_mappings() {
    const std::scoped_lock lock(guards().mutex);
    // llama.cpp may have unmapped such a page since, so it cannot be mapped again.
    if (!zeroed_.empty()) throw changed_in_use(*zeroed_.front().file);
    mappings_.clear();
    for (const PinnedFile* file : files_) {
        for (const MapsEntry& entry : mappings_of(file->file())) {
            const auto has_it = [&](const MappingGuard* guard) {
                return guard->mapping_at(entry.begin) != nullptr;
            };
            if (std::ranges::none_of(guards().all, has_it))
                mappings_.push_back({entry.begin, entry.end, entry.offset, file});
        }
    }
}

bool MappingGuard::has_mappings() const {
    const std::scoped_lock lock(guards().mutex);
    return !mappings_.empty();
}

void MappingGuard::read(const std::function<void()>& work) {
    if (!has_mappings()) {
        work();
        return;
    }
    const uint64_t before = verify();
    const auto confirm = [&] {
        if (verify() != before) throw changed_in_use(*files_.front());
    };
    try {
        work();
    } catch (...) {
        confirm();
        throw;
    }
    confirm();
}

void MappingGuard::detach(std::span<const std::byte> bytes) {
    constexpr size_t kMaxHeldTwice = 16 * kMiB;
    const size_t page = system_page_bytes();
    const auto first = std::bit_cast<uintptr_t>(bytes.data());
    const uintptr_t end = round_up(first + bytes.size(), page);
    for (uintptr_t begin = first / page * page; begin < end; begin += kMaxHeldTwice) {
        const size_t size = std::min(kMaxHeldTwice, end - begin);
        void* place = std::bit_cast<void*>(begin);
        auto copy =
            map_anywhere(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
        if (!copy) throw std::bad_alloc();
        read([&] { std::memcpy(copy.get(), place, size); });
        mprotect(copy.get(), size, PROT_READ);
        if (mremap(copy.get(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED)
            throw std::bad_alloc();
        std::ignore = copy.release();
    }
}

const MappingGuard::Mapping* MappingGuard::mapping_at(uintptr_t address) const {
    const auto found = std::ranges::find_if(
        mappings_, [&](const Mapping& mapping) { return mapping.begin <= address && address < mapping.end; });
    return found == mappings_.end() ? nullptr : &*found;
}

/// False if the page is not this guard's.
bool MappingGuard::fill_with_zeros(uintptr_t address) {
    const std::scoped_lock lock(guards().mutex);
    const Mapping* mapping = mapping_at(address);
    if (mapping == nullptr) return false;
    const size_t page = system_page_bytes();
    const uintptr_t begin = address / page * page;
    ++faults_;
    zeroed_.push_back({begin, begin + page, mapping->offset + (begin - mapping->begin), mapping->file});
    return mmap(std::bit_cast<void*>(begin), page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

/// Like PinnedFile::verify, for the mappings. Once the files are intact again, it restores the zeroed pages.
uint64_t MappingGuard::verify() {
    uint64_t sum = 0;
    for (PinnedFile* file : files_) sum += file->verify();
    const std::scoped_lock lock(guards().mutex);
    for (; !zeroed_.empty(); zeroed_.pop_back()) {
        const Mapping& page = zeroed_.back();
        if (mmap(std::bit_cast<void*>(page.begin), page.end - page.begin, PROT_READ, MAP_SHARED | MAP_FIXED,
                 page.file->file().descriptor(), static_cast<off_t>(page.offset)) == MAP_FAILED) {
            throw changed_in_use(*page.file);
        }
    }
    return sum + faults_;
}

}  // namespace reprise
