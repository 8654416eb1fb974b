#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "app/loaded_model.h"
#include "app/slot_transfer.h"

namespace reprise::app {

/// The folder of --slot-save-path, in which each tenant saves slots under names of its own. Any thread may
/// call.
class SlotFiles {
public:
    /// Creates the folder if it is missing.
    explicit SlotFiles(std::filesystem::path folder);

    /// A name must stay inside the folder, and must not start with a dot as those of unfinished saves do.
    static bool is_valid_name(std::string_view name);

    // `name` must be valid. See save_slot_file() and restore_slot_file().
    [[nodiscard]] SlotTransfer save(const LoadedModel& model, const std::string& tenant, size_t slot,
                                    const std::string& name) const;
    [[nodiscard]] SlotTransfer restore(const LoadedModel& model, const std::string& tenant, size_t slot,
                                       const std::string& name) const;

private:
    [[nodiscard]] std::filesystem::path folder_of(const std::string& tenant) const;

    std::filesystem::path folder_;
};

}  // namespace reprise::app
