#include "hub/download/gguf_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

constexpr std::string_view kDefaultTag = "Q4_K_M";
constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kSplitPattern = "-#####-of-#####";

/// Each model's number of parts, by its file name without the extension and the part number. Zero for a model
/// that is not split.
using Models = std::map<std::string, int>;

std::string_view base_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

bool is_part(std::string_view stem) {
    const auto fits = [](char c, char pattern) {
        return pattern == '#' ? c >= '0' && c <= '9' : c == pattern;
    };
    return stem.size() > kSplitPattern.size() && !stem.ends_with("00000") &&
           std::ranges::equal(stem.substr(stem.size() - kSplitPattern.size()), kSplitPattern, fits);
}

/// A projector (mmproj) is the vision encoder for another file's model, and often has the same tag.
bool is_projector(std::string_view file) {
    return file.ends_with(kExtension) && to_upper(base_name(file)).contains("MMPROJ");
}

Models models_in(const ModelSource& source) {
    Models models;
    for (const std::string& file : source.files) {
        if (!file.ends_with(kExtension) || is_projector(file)) continue;
        const std::string stem = file.substr(0, file.size() - kExtension.size());
        if (is_part(stem)) {
            models.emplace(stem.substr(0, stem.size() - kSplitPattern.size()),
                           std::stoi(stem.substr(stem.size() - 5)));
        } else {
            models[stem] = 0;
        }
    }
    return models;
}

// An underscore may come before a tag but not after it: Q4_K is not Q4_K_M, as F16 is not BF16.
bool has_tag(std::string_view stem, std::string_view tag) {
    const std::string name = to_upper(fmt::format("/{}{}/", stem, kExtension));
    const std::string wanted = to_upper(tag);
    for (size_t at = name.find(wanted, 1); at < name.size() - wanted.size(); at = name.find(wanted, at + 1)) {
        if (std::string_view("/-._ ").contains(name[at - 1]) &&
            std::string_view("/-. ").contains(name[at + wanted.size()])) {
            return true;
        }
    }
    return false;
}

/// A tag for each model, for messages: its name without the words that all of them start with.
std::string list_tags(const Models& models) {
    std::string_view common = base_name(models.begin()->first);
    for (const std::string& stem : std::views::keys(models)) {
        common = {common.begin(), std::ranges::mismatch(common, base_name(stem)).in1};
    }
    const size_t skipped = common.find_last_of("-.") + 1;
    std::string tags;
    for (const std::string& stem : std::views::keys(models))
        append(tags, ", ", base_name(stem).substr(skipped));
    return tags;
}

std::vector<std::string> files_of(const std::string& stem, int parts) {
    if (parts == 0) return {fmt::format("{}{}", stem, kExtension)};
    std::vector<std::string> files;
    for (int part = 1; part <= parts; ++part) {
        files.push_back(fmt::format("{}-{:05}-of-{:05}{}", stem, part, parts, kExtension));
    }
    return files;
}

}  // namespace

std::vector<std::string> choose_gguf(const ModelSource& source, std::string_view tag) {
    const Models models = models_in(source);
    if (models.empty()) return {};
    for (const auto& [stem, parts] : models) {
        if (std::vector<std::string> files = files_of(stem, parts); std::ranges::contains(files, tag))
            return files;
    }
    const std::string_view wanted = tag.empty() ? kDefaultTag : tag;
    Models matches = models;
    const bool is_only_choice = tag.empty() && models.size() == 1 && !source.may_have_more;
    if (!is_only_choice)
        std::erase_if(matches, [&](const auto& model) { return !has_tag(model.first, wanted); });
    if (matches.empty()) {
        throw Error(ErrorKind::not_found, fmt::format("{0} has no {1} model: write {0}:QUANT with one of {2}",
                                                      source.name, wanted, list_tags(models)));
    }
    // The shortest name is the plain model, since variants add words to it.
    const auto& [stem, parts] =
        *std::ranges::min_element(matches, {}, [](const auto& model) { return model.first.size(); });
    if (matches.size() > 1) {
        log::warning("{} has several {} models ({}): using {}", source.name, wanted, list_tags(matches),
                     stem);
    }
    return files_of(stem, parts);
}

std::optional<std::string> choose_projector(const std::set<std::string>& files, std::string_view model) {
    const auto folder_of = [](std::string_view file) { return file.substr(0, file.rfind('/') + 1); };
    const bool is_quantized = !has_tag(model, "F16") && !has_tag(model, "BF16") && !has_tag(model, "F32");
    const std::array tags =
        is_quantized ? std::array{"Q8_0", "F16", "BF16"} : std::array{"F16", "BF16", "F32"};
    std::vector<std::string> projectors(std::from_range, files);
    std::erase_if(projectors, [&](const std::string& file) {
        return !is_projector(file) || !model.starts_with(folder_of(file));
    });
    if (projectors.empty()) return std::nullopt;
    return std::ranges::min(projectors, {}, [&](const std::string& file) {
        const auto* const tag =
            std::ranges::find_if(tags, [&](const char* name) { return has_tag(file, name); });
        return std::pair(-std::ssize(folder_of(file)), tag - tags.begin());
    });
}

}  // namespace reprise::hub
