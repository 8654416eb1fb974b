#include "app/slot_files.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/document_span.h"
#include "base/os/file.h"

namespace reprise::app {

SlotFiles::SlotFiles(std::filesystem::path folder) : folder_(std::move(folder)) {
    make_private_directory(folder_);
}

bool SlotFiles::is_valid_name(std::string_view name) {
    constexpr size_t kMaxBytes = 255;
    const auto is_special = [](unsigned char letter) {
        return letter < ' ' || letter == '/' || letter == '\\';
    };
    return !name.empty() && name.size() <= kMaxBytes && !name.starts_with('.') &&
           std::ranges::none_of(name, is_special);
}

SlotTransfer SlotFiles::save(const LoadedModel& model, const std::string& tenant, size_t slot,
                             const std::string& name) const {
    assert(is_valid_name(name));
    make_private_directory(folder_of(tenant));
    return save_slot_file(model.scheduler, tenant, slot, folder_of(tenant) / name);
}

SlotTransfer SlotFiles::restore(const LoadedModel& model, const std::string& tenant, size_t slot,
                                const std::string& name) const {
    assert(is_valid_name(name));
    return restore_slot_file(model.scheduler, tenant, slot, folder_of(tenant) / name);
}

/// The other tenants' folders start with a dot, so that no valid name can reach them.
std::filesystem::path SlotFiles::folder_of(const std::string& tenant) const {
    return tenant == scheduler::Request().tenant ? folder_ : folder_ / (".tenant-" + to_hex(tag_of(tenant)));
}

}  // namespace reprise::app
