#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

/// Resolves a model's name to a local GGUF file. Every failure throws an Error. Any number of processes may
/// resolve the same model at once: one does the work and the others wait.
namespace reprise::hub {

struct HubProgress {
    std::string_view activity;  ///< "Downloading model.safetensors", "Importing"
    uint64_t done, total;       ///< Bytes. An activity that succeeds ends with `done == total`.
};

struct HubOptions {
    bool offline = false;
    /// Called on the caller's thread. It may throw to cancel; a download then resumes next time.
    std::function<void(const HubProgress&)> on_progress;
};

/// Finds OWNER/REPO[:QUANT] in the Hugging Face cache, or downloads it there, and imports it if it has only
/// safetensors. Makes no request if the cache has it, and downloads no weights of an architecture that
/// llama.cpp does not know. Of a split model, returns the first part.
std::filesystem::path resolve_repository(std::string_view spec, const HubOptions& options);

/// Throws the `invalid` Error that resolve_repository() would, unless `spec` has that form.
void require_repository_name(std::string_view spec);

/// Resolves FOLDER[:QUANT] as a repository is, and writes nothing to the folder. Returns any other path as it
/// is.
std::filesystem::path resolve_path(const std::filesystem::path& path, const HubOptions& options);

/// The multimodal projector (mmproj) that was imported together with `model`, if any.
std::optional<std::filesystem::path> imported_projector(const std::filesystem::path& model);

/// That, or else the projector in the repository of `model`, which resolve_repository() returned for `spec`.
/// Makes no request unless there is one to download.
std::optional<std::filesystem::path> resolve_projector(std::string_view spec,
                                                       const std::filesystem::path& model,
                                                       const HubOptions& options);

}  // namespace reprise::hub
