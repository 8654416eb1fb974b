#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "server/http/json.h"

namespace reprise::cli {

/// A tenant's conversations, each in a file that only its owner can read. A file is a chat request:
/// `document` and `messages`. Every failure is an Error.
class SavedChats {
public:
    SavedChats(const std::filesystem::path& store, const std::string& tenant);

    struct Listed {
        std::string name;
        uint64_t bytes = 0;
        int64_t updated_at = 0;  ///< In Unix seconds.
    };

    /// Oldest first. It opens no file, so a damaged one is listed too.
    [[nodiscard]] std::vector<Listed> list() const;

    /// The name of the one that was saved last. Throws if there is none.
    [[nodiscard]] std::string latest() const;

    /// A name made from the present time.
    [[nodiscard]] static std::string new_name();

    /// Null if there is none of this name.
    [[nodiscard]] server::Json load(const std::string& name) const;

    /// Replaces the file whole, or not at all.
    void save(const std::string& name, const server::Json& conversation) const;

    /// The same, for one that was last saved at an earlier time.
    void restore(const std::string& name, const server::Json& conversation,
                 std::chrono::system_clock::time_point saved) const;

    /// Throws an `invalid` Error unless load() would accept it.
    static void check(const server::Field& conversation);

    /// Throws a `not_found` Error if there is none of this name.
    void remove(const std::string& name) const;

private:
    [[nodiscard]] std::filesystem::path path_of(const std::string& name) const;

    std::filesystem::path store_;
    std::filesystem::path folder_;
};

}  // namespace reprise::cli
