#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/key.h"

namespace reprise::app {

/// What a store has computed from model files: cached state and packed weights. Their keys are hashes, from
/// which the file cannot be told, so each load leaves a note in the store.
class DerivedData {
public:
    enum class Kind : uint8_t { state, weights };

    /// Notes that the model in `file` has data under `key`. A failure to write the store is ignored.
    static void note(const std::filesystem::path& store, const std::filesystem::path& file, Kind kind,
                     const Key& key);

    /// Reads the store as it is now, counting the state of one tenant or of all. Throws Error.
    explicit DerivedData(std::filesystem::path store, const std::optional<std::string>& tenant = {});

    struct Usage {
        uint64_t state_bytes = 0;
        uint64_t weight_bytes = 0;
        bool is_in_use = false;  ///< Whether some process has the model loaded, with either kind.
    };

    [[nodiscard]] Usage usage_of(const std::filesystem::path& file) const;

    /// Removes every tenant's data of `file`, but not what a copy of that file shares. Throws Error.
    void remove(const std::filesystem::path& file) const;

private:
    struct Note {
        std::filesystem::path path;
        std::string owner;
        Kind kind;
        Key key;
    };

    std::filesystem::path store_;
    std::vector<Note> notes_;
    std::map<int64_t, uint64_t> state_bytes_;  ///< By disk::ModelId.
};

}  // namespace reprise::app
