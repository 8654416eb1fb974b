#include "app/model_choice.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <span>
#include <string_view>

#include "base/key.h"
#include "base/log.h"
#include "base/os/file.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;

/// Holds the flag that named the model, a space, and the name.
constexpr const char* kLastModelFile = "last-model";

struct Suggestion {
    std::string_view repository;
    std::string_view download;
    uint64_t memory_gb;  ///< For the weights, the state of a long document, and the user's other programs.
};

// Instruction-tuned, under Apache 2.0, with full attention and the ChatML format. None thinks aloud.
constexpr auto kSuggestions = std::to_array<Suggestion>({
    {.repository = "Qwen/Qwen2.5-1.5B-Instruct-GGUF", .download = "1.1 GB", .memory_gb = 4},
    {.repository = "unsloth/Qwen3-4B-Instruct-2507-GGUF", .download = "2.5 GB", .memory_gb = 8},
    {.repository = "bartowski/Qwen2.5-14B-Instruct-GGUF", .download = "9.0 GB", .memory_gb = 24},
});

/// Holds a flag on each line, as kLastModelFile does. Each model has its own, because settings such as RoPE's
/// would spoil another.
fs::path kv_flags_file(const fs::path& store, const ModelChoice& model) {
    std::error_code ignored;
    const std::string name = model.kind == ModelChoice::Kind::path
                                 ? fs::weakly_canonical(fs::absolute(model.name, ignored), ignored).string()
                                 : model.name;
    return store / "kv-flags" / to_hex(Hasher().text(name).finish());
}

void write_text(const fs::path& path, std::string_view text) {
    const fs::path temporary = fmt::format("{}.{}", path.string(), gettid());
    make_private_directory(path.parent_path());
    replace_file(path, temporary, [&] { File::create(temporary).write(std::as_bytes(std::span(text))); });
}

}  // namespace

std::string name_of(const ModelChoice& choice) {
    if (choice.kind == ModelChoice::Kind::repository) return choice.name;
    const fs::path path = choice.name;
    return path.has_filename() ? path.filename() : path.parent_path().filename();
}

std::optional<ModelChoice> last_model(const fs::path& store) {
    std::ifstream file(store / kLastModelFile);
    std::string flag;
    std::string name;
    if (!std::getline(file, flag, ' ') || !std::getline(file, name) || name.empty()) return std::nullopt;
    if (flag == "-m") return ModelChoice{.kind = ModelChoice::Kind::path, .name = name};
    if (flag == "-hf") return ModelChoice{.kind = ModelChoice::Kind::repository, .name = name};
    return std::nullopt;
}

void remember_model(const fs::path& store, ModelChoice model) try {
    const bool is_path = model.kind == ModelChoice::Kind::path;
    if (is_path) model.name = fs::absolute(model.name);
    if (model == last_model(store)) return;
    write_text(store / kLastModelFile, fmt::format("{} {}\n", is_path ? "-m" : "-hf", model.name));
} catch (const std::exception& failure) {
    log::debug("the model is not remembered: {}", failure.what());
}

void forget_last_model(const fs::path& store) {
    Env::system().remove(store / kLastModelFile);
}

KvFlags load_kv_flags(const fs::path& store, const ModelChoice& model) {
    std::ifstream file(kv_flags_file(store, model));
    KvFlags flags;
    for (std::string name, value; std::getline(file, name, ' ') && std::getline(file, value);)
        flags.emplace_back(name, value);
    return flags;
}

void save_kv_flags(const fs::path& store, const ModelChoice& model, const KvFlags& flags) try {
    if (flags == load_kv_flags(store, model)) return;
    std::string lines;
    for (const auto& [name, value] : flags) lines += fmt::format("{} {}\n", name, value);
    write_text(kv_flags_file(store, model), lines);
} catch (const std::exception& failure) {
    log::debug("the KV settings are not remembered: {}", failure.what());
}

std::string suggest_models(uint64_t memory) {
    // A machine sold with 8 GiB has a little less to give, but more than 8 GB.
    constexpr uint64_t kGB = 1'000'000'000;
    const Suggestion* best = &kSuggestions.front();
    for (const Suggestion& model : kSuggestions) {
        if (model.memory_gb * kGB <= memory) best = &model;
    }
    std::string lines;
    for (const Suggestion& model : kSuggestions) {
        lines += fmt::format("\n  -hf {:<37}{} download, for {:>2} GB of memory{}", model.repository,
                             model.download, model.memory_gb, &model == best ? "  <- for this machine" : "");
    }
    return lines;
}

}  // namespace reprise::app
