#include "documents/space_reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace reprise::documents {

void SpaceReserve::grow_for(uint64_t bytes) {
    constexpr uint64_t kOtherPagesBytes = uint64_t{128} * 1024;
    constexpr uint64_t kOverheadShare = 64;  // Each page has a link, and each of the journal's a header.
    wanted_ = std::max(wanted_, kOtherPagesBytes + bytes + bytes / kOverheadShare);
    const int fd = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) return;
    ::fallocate(fd, 0, 0, static_cast<off_t>(wanted_));
    ::close(fd);
}

bool SpaceReserve::release() {
    std::error_code absent;
    const uint64_t held = std::filesystem::file_size(path_, absent);
    if (absent || held == 0) return false;
    wanted_ = std::max(wanted_, held);
    return std::filesystem::remove(path_, absent);
}

}  // namespace reprise::documents
