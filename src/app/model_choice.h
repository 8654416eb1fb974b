#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::app {

/// A model as the user named it.
struct ModelChoice {
    enum class Kind : uint8_t { path, repository };
    Kind kind = Kind::path;
    std::string name;

    bool operator==(const ModelChoice&) const = default;
};

/// What replies call a model that has no alias.
std::string name_of(const ModelChoice& choice);

/// The model that last ran on this store, if that can be told.
std::optional<ModelChoice> last_model(const std::filesystem::path& store);

/// Records `model` as the last one. A failure to write the store is ignored.
void remember_model(const std::filesystem::path& store, ModelChoice model);

/// Throws an Error if the store cannot be written.
void forget_last_model(const std::filesystem::path& store);

/// The flags that choose how KV state is computed and stored: each one's long name and its value, in order.
using KvFlags = std::vector<std::pair<std::string, std::string>>;

/// The flags with which `model` last prefilled a document of this store. Empty if that cannot be told.
KvFlags load_kv_flags(const std::filesystem::path& store, const ModelChoice& model);

/// Records them. A failure to write the store is ignored.
void save_kv_flags(const std::filesystem::path& store, const ModelChoice& model, const KvFlags& flags);

/// Lines that suggest three models, and point out the largest that suits a machine with `memory` bytes.
std::string suggest_models(uint64_t memory);

}  // namespace reprise::app
