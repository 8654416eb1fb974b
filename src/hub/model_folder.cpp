#include "hub/model_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "hub/download/gguf_choice.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

/// Enough for PUBLISHER/REPOSITORY/QUANT under a folder for each kind of model.
constexpr int kMaxFolderDepth = 4;

/// A file's name, less what tells a model's quantizations and its projectors apart.
std::string family_of(std::string_view file) {
    constexpr std::string_view kMark = "MMPROJ";
    std::string name = to_upper(without_tag(file));
    if (const size_t mark = name.find(kMark); mark != std::string::npos) name.erase(mark, kMark.size());
    std::erase_if(name, [](char letter) { return std::string_view("-._ ").contains(letter); });
    return name;
}

class FolderScan {
public:
    explicit FolderScan(const fs::path& root) { visit(root, "", 0); }

    std::vector<FolderModel> models;

private:
    /// `name` is the folder's path under the root.
    void visit(const fs::path& folder, const std::string& name, int depth) {
        std::set<std::string> files;
        std::set<std::string> folders;
        for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
            const std::string file = entry.path().filename();
            std::error_code broken_link;
            if (file.starts_with('.')) continue;
            if (entry.is_regular_file(broken_link)) files.insert(file);
            if (entry.is_directory(broken_link)) folders.insert(file);
        }
        const std::vector<GgufModel> ggufs = list_ggufs(files);
        add_ggufs(folder, name, ggufs, files);
        const bool is_checkpoint =
            files.contains("config.json") &&
            (files.contains("model.safetensors") || files.contains("model.safetensors.index.json"));
        if (ggufs.empty() && is_checkpoint && depth > 0) {
            models.push_back({.name = name, .path = folder});
        } else if (depth < kMaxFolderDepth) {
            for (const std::string& inner : folders) try_visit(folder, inner, name, depth + 1);
        }
    }

    void try_visit(const fs::path& parent, const std::string& inner, const std::string& name, int depth) try {
        const fs::path folder = parent / inner;
        const bool leads_back =
            (fs::canonical(parent) / "").native().starts_with((fs::canonical(folder) / "").native());
        if (!leads_back) visit(folder, fs::path(name) / inner, depth);
    } catch (const fs::filesystem_error& failure) {
        log::debug("no models are taken from {}: {}", failure.path1().string(), failure.code().message());
    }

    void add_ggufs(const fs::path& folder, const std::string& name, const std::vector<GgufModel>& ggufs,
                   const std::set<std::string>& files) {
        // In a folder of one model, any projector is that model's. Elsewhere its name must say so.
        const bool is_one_family = !name.empty() && std::ranges::all_of(ggufs, [&](const GgufModel& gguf) {
            return family_of(gguf.files.front()) == family_of(ggufs.front().files.front());
        });
        for (const GgufModel& gguf : ggufs) {
            const std::string& file = gguf.files.front();
            std::set<std::string> related = files;
            std::erase_if(related, [&](const std::string& other) {
                return !is_one_family && family_of(other) != family_of(file);
            });
            FolderModel& model = models.emplace_back();
            const bool is_alone = !name.empty() && ggufs.size() == 1;
            model.name = is_alone ? name : (fs::path(name) / gguf.stem).string();
            if (!is_alone && &gguf == &ggufs.front()) model.alias = name;
            model.path = folder / file;
            if (const auto projector = choose_projector(related, file)) model.projector = folder / *projector;
        }
    }
};

}  // namespace

std::vector<FolderModel> models_in_folder(const fs::path& root) try {
    return FolderScan(root).models;
} catch (const fs::filesystem_error& failure) {
    throw Error(ErrorKind::invalid, fmt::format("cannot read the folder {} ({}): check --models-dir",
                                                root.string(), failure.code().message()));
}

}  // namespace reprise::hub
