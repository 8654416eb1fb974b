#include "simulated_disk.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/os/mapped_memory.h"
#include "simulated_vfs.h"

namespace reprise {
namespace {

constexpr size_t kSectorBytes = 512;
constexpr size_t kBlockBytes = 4096;
constexpr std::chrono::microseconds kOperationTime{10};

/// Whether `path` is `folder` itself or lies anywhere under it.
bool is_within(const std::string& path, const std::string& folder) {
    return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

}  // namespace

size_t SimulatedDisk::Handle::read(std::span<std::byte> out) {
    const size_t count = read_at(position_, out);
    position_ += count;
    return count;
}

size_t SimulatedDisk::Handle::read_at(uint64_t offset, std::span<std::byte> out) const {
    disk_.begin("read", path(), offset, out.size());
    if (inode_->has_bad_sector) {
        ++disk_.counts.bad_reads;
        throw IoError("read", path(), EIO);
    }
    const auto rest = std::span(inode_->data).subspan(std::min<uint64_t>(offset, inode_->data.size()));
    const size_t count = std::min(rest.size(), out.size());
    std::copy_n(rest.begin(), count, out.begin());
    return count;
}

void SimulatedDisk::Handle::write(std::span<const std::byte> data) {
    write_at(position_, data);
    position_ += data.size();
}

void SimulatedDisk::Handle::write_at(uint64_t offset, std::span<const std::byte> data) {
    disk_.begin("write", path(), offset, data.size());
    grow(offset + data.size());
    const auto room = std::span(inode_->data).subspan(std::min<uint64_t>(offset, inode_->data.size()));
    std::copy_n(data.begin(), std::min(room.size(), data.size()), room.begin());
    if (room.size() >= data.size()) return;
    ++disk_.counts.full_writes;
    throw IoError("write", path(), ENOSPC);
}

void SimulatedDisk::Handle::grow(uint64_t size) {
    uint64_t limit = round_up(inode_->data.size(), kBlockBytes);
    if (size > limit) limit += disk_.free_bytes(path()) / kBlockBytes * kBlockBytes;
    if (size > inode_->data.size()) inode_->data.resize(std::min(size, limit));
}

void SimulatedDisk::Handle::truncate(uint64_t size) {
    disk_.begin("truncate", path(), size);
    grow(size);
    if (size > inode_->data.size()) throw IoError("truncate", path(), ENOSPC);
    inode_->data.resize(size);
}

void SimulatedDisk::Handle::sync() {
    disk_.begin("sync", path());
    inode_->durable = inode_->data;
}

FileStamp SimulatedDisk::Handle::stamp() const {
    disk_.begin("examine", path());
    return {.inode = inode_->number, .bytes = inode_->data.size()};
}

SimulatedDisk::SimulatedDisk(unsigned seed)
    : random_(seed), vfs_(std::make_unique<SimulatedVfs>(*this, seed)) {}

SimulatedDisk::~SimulatedDisk() = default;

bool SimulatedDisk::happens(double chance) {
    return chance > 0 && static_cast<double>(random_()) < chance * static_cast<double>(std::mt19937::max());
}

void SimulatedDisk::begin(std::string_view action, const Path& path, uint64_t offset, uint64_t size) {
    if (has_crashed()) throw IoError(action, path, EIO);
    ++operations_;
    const std::hash<std::string_view> hash;
    for (const uint64_t part : {hash(action), hash(path.native()), offset, size})
        trace_ = (trace_ ^ part) * 0x100000001B3U + 1;
    decay();
    if (!happens(faults.io_error)) return;
    ++counts.io_errors;
    constexpr std::array kErrors{EIO, EMFILE, ENOMEM, EACCES};
    throw IoError(action, path, kErrors.at(random_() % kErrors.size()));
}

void SimulatedDisk::decay() {
    if (files_.empty()) return;
    const auto any_file = [&]() -> Inode& {
        return *std::next(files_.begin(), static_cast<ptrdiff_t>(random_() % files_.size()))->second;
    };
    if (happens(faults.bad_sector)) {
        Inode& inode = any_file();
        inode.has_bad_sector = !inode.is_database;
    }
    if (!happens(faults.bit_flip)) return;
    std::vector<std::byte>& data = any_file().data;
    if (data.empty()) return;
    const size_t bit = random_() % (8 * data.size());
    data[bit / 8] ^= std::byte{1} << (bit % 8);
    ++counts.bit_flips;
}

void SimulatedDisk::write_back() {
    if (has_crashed()) return;
    durable_files_ = files_;
    for (const auto& inode : files_ | std::views::values) inode->durable = inode->data;
}

std::vector<std::byte> SimulatedDisk::torn(const Inode& inode) {
    std::vector<std::byte> content = inode.data;
    if (happens(0.3)) content.resize(inode.durable.size());
    std::vector<std::byte> old = inode.durable;
    old.resize(content.size());
    for (size_t at = 0; at < content.size(); at += kSectorBytes) {
        const auto sector = std::span(content).subspan(at, std::min(kSectorBytes, content.size() - at));
        const auto old_sector = std::span(old).subspan(at, sector.size());
        if (std::ranges::equal(sector, old_sector) || !happens(0.1)) continue;
        std::ranges::copy(old_sector, sector.begin());
        ++counts.lost_sectors;
    }
    return content;
}

void SimulatedDisk::power_cycle() {
    std::set<std::string> paths(std::from_range, files_ | std::views::keys);
    paths.insert_range(durable_files_ | std::views::keys);
    Files survivors;
    for (const std::string& path : paths) {
        const Files& version = happens(0.2) ? durable_files_ : files_;
        const auto found = version.find(path);
        if (found == version.end()) continue;
        const auto inode = survivors[path] = std::make_shared<Inode>(*found->second);
        inode->data = torn(*inode);
    }
    files_ = std::move(survivors);
    ++boots_;
    restart();
    write_back();
}

uint64_t SimulatedDisk::used_bytes(const std::string& folder) const {
    uint64_t bytes = 0;
    for (const auto& [path, inode] : files_)
        bytes += is_within(path, folder) ? round_up(inode->data.size(), kBlockBytes) : 0;
    return bytes;
}

uint64_t SimulatedDisk::inode_number(const Path& path) const {
    const auto found = files_.find(path);
    return found == files_.end() ? 0 : found->second->number;
}

std::shared_ptr<SimulatedDisk::Inode> SimulatedDisk::find(const Path& path, bool creates) {
    begin("open", path);
    if (const auto found = files_.find(path); found != files_.end()) return found->second;
    if (!creates || !folders_.contains(path.parent_path())) throw IoError("open", path, ENOENT);
    return files_[path] = std::make_shared<Inode>(Inode{.number = ++inodes_});
}

std::unique_ptr<SimulatedDisk::Handle> SimulatedDisk::open_database(const Path& path, bool creates) {
    const std::shared_ptr<Inode> inode = find(path, creates);
    inode->is_database = true;
    return std::make_unique<Handle>(*this, path, inode);
}

std::unique_ptr<FileHandle> SimulatedDisk::open(const Path& path) {
    return std::make_unique<Handle>(*this, path, find(path, /*creates=*/false));
}

std::unique_ptr<FileHandle> SimulatedDisk::create(const Path& path) {
    const std::shared_ptr<Inode> inode = find(path, /*creates=*/true);
    inode->data.clear();
    inode->has_bad_sector = false;
    return std::make_unique<Handle>(*this, path, inode);
}

std::optional<FileStamp> SimulatedDisk::stat(const Path& path) {
    begin("examine", path);
    if (const auto found = files_.find(path); found != files_.end())
        return FileStamp{.inode = found->second->number, .bytes = found->second->data.size()};
    return folders_.contains(path) ? std::optional(FileStamp()) : std::nullopt;
}

bool SimulatedDisk::can_access(const Path& path, Access access) {
    return folders_.contains(path) || (access == Access::write && files_.contains(path));
}

void SimulatedDisk::rename(const Path& from, const Path& to) {
    begin("rename", to);
    auto entry = files_.extract(from);
    if (entry.empty()) throw IoError("rename", from, ENOENT);
    files_[to] = std::move(entry.mapped());
}

void SimulatedDisk::remove(const Path& path) {
    begin("remove", path);
    if (files_.erase(path) > 0 || !folders_.contains(path)) return;
    std::erase_if(files_, [&](const auto& file) { return is_within(file.first, path); });
    std::erase_if(folders_, [&](const std::string& folder) { return is_within(folder, path); });
}

std::vector<Env::Path> SimulatedDisk::list(const Path& folder) {
    begin("list", folder);
    std::vector<Path> paths(std::from_range, files_ | std::views::keys);
    paths.append_range(folders_);
    std::erase_if(paths, [&](const Path& path) { return path == folder || path.parent_path() != folder; });
    return paths;
}

void SimulatedDisk::make_directory(const Path& folder) {
    begin("make the folder", folder);
    for (Path path = folder; folders_.insert(path).second;) path = path.parent_path();
}

void SimulatedDisk::sync_directory(const Path& folder) {
    if (has_crashed()) return;
    const auto is_entry = [&](const auto& file) { return Path(file.first).parent_path() == folder; };
    std::erase_if(durable_files_, is_entry);
    durable_files_.insert_range(files_ | std::views::filter(is_entry));
}

uint64_t SimulatedDisk::free_bytes(const Path& /*path*/) {
    return faults.capacity - std::min(faults.capacity, used_bytes());
}

const char* SimulatedDisk::prepare_database(const Path& /*path*/) {
    return vfs_->name();
}

std::chrono::steady_clock::time_point SimulatedDisk::now() {
    return std::chrono::steady_clock::time_point(static_cast<int64_t>(operations_) * kOperationTime);
}

std::chrono::system_clock::time_point SimulatedDisk::wall_time() {
    return std::chrono::system_clock::time_point(now().time_since_epoch());
}

}  // namespace reprise
