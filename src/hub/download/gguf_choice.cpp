#include "hub/download/gguf_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <regex>

#include "base/error.h"
#include "base/log.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

constexpr std::string_view kDefaultTag = "Q4_K_M";
constexpr std::string_view kFallbackTag = "Q8_0";
constexpr std::string_view kNoTag = "latest";  // As llama.cpp and Ollama spell it.
constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kSplitPattern = "-#####-of-#####";

/// What marks the name of an importance matrix or a draft head. Case matters: "MTP" in capitals is how
/// publishers name a whole model that has its head inside.
constexpr auto kCompanionMarks =
    std::to_array<std::string_view>({"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"});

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

Models ggufs_in(const std::set<std::string>& files) {
    Models models;
    for (const std::string& file : files) {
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

bool has_companion_mark(std::string_view stem) {
    return to_upper(stem).starts_with("MTP/") ||
           std::ranges::any_of(kCompanionMarks,
                               [&](std::string_view mark) { return base_name(stem).contains(mark); });
}

/// Whether a name reads like "m-imatrix-Q4_K_M", where the mark may only say how the model was made.
bool may_describe_model(std::string_view stem) {
    const std::string name = to_upper(base_name(stem));
    const auto is_quantization = [](char q, char bits) { return q == 'Q' && bits >= '1' && bits <= '8'; };
    return std::ranges::adjacent_find(name, is_quantization) != name.end() &&
           std::ranges::none_of(kCompanionMarks,
                                [&](std::string_view mark) { return base_name(stem).starts_with(mark); });
}

Models without_companions(Models ggufs) {
    const bool has_plain_model = !std::ranges::all_of(std::views::keys(ggufs), has_companion_mark);
    std::erase_if(ggufs, [&](const auto& gguf) {
        return has_companion_mark(gguf.first) && (has_plain_model || !may_describe_model(gguf.first));
    });
    return ggufs;
}

Models made_with_imatrix(Models ggufs) {
    std::erase_if(ggufs, [](const auto& gguf) {
        return !gguf.first.contains("imatrix") || !may_describe_model(gguf.first);
    });
    return ggufs;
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

Models with_tag(Models models, std::string_view tag) {
    std::erase_if(models, [&](const auto& model) { return !has_tag(model.first, tag); });
    return models;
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

/// By name the largest often comes first, as BF16 does, so the user learns what else there is.
Models first_of(const ModelSource& source, const Models& models) {
    if (models.size() > 1) {
        log::warning("{0} has neither {1} nor {2}, so {3} is used; {0}:QUANT takes one of {4}", source.name,
                     kDefaultTag, kFallbackTag, models.begin()->first, list_tags(models));
    }
    return {*models.begin()};
}

std::vector<std::string> files_of(const std::string& stem, int parts) {
    if (parts == 0) return {fmt::format("{}{}", stem, kExtension)};
    std::vector<std::string> files;
    for (int part = 1; part <= parts; ++part) {
        files.push_back(fmt::format("{}-{:05}-of-{:05}{}", stem, part, parts, kExtension));
    }
    return files;
}

/// The shortest name is the plain model, since variants add words to it.
const Models::value_type& plainest(const Models& models) {
    return *std::ranges::min_element(models, {}, [](const auto& model) { return model.first.size(); });
}

/// The last word of a name, in upper case. Empty if it has only one.
std::string last_word(std::string_view stem) {
    const size_t separator = base_name(stem).find_last_of("-.");
    return separator == std::string_view::npos ? "" : to_upper(base_name(stem).substr(separator + 1));
}

}  // namespace

std::vector<GgufModel> list_ggufs(const std::set<std::string>& files) {
    const Models ggufs = ggufs_in(files);
    const Models plain = without_companions(ggufs);
    std::vector<GgufModel> models;
    for (const auto& [stem, parts] : ggufs) {
        if (has_companion_mark(stem) && !may_describe_model(stem)) continue;
        GgufModel& model = models.emplace_back(stem, files_of(stem, parts), last_word(stem));
        const Models matches = model.tag.empty() ? Models() : with_tag(plain, model.tag);
        if (matches.empty() || plainest(matches).first != stem) model.tag = model.files.front();
    }
    std::ranges::stable_sort(models, {}, [](const GgufModel& model) {
        return std::pair(model.tag != kDefaultTag, model.tag != kFallbackTag);
    });
    return models;
}

std::string_view without_tag(std::string_view file) {
    if (file.ends_with(kExtension)) file.remove_suffix(kExtension.size());
    if (is_part(file)) file.remove_suffix(kSplitPattern.size());
    static const std::regex tag(R"([-._](UD-)?(I?Q\d\w*|B?F\d\d|MXFP4\w*)$)", std::regex::icase);
    std::match_results<std::string_view::iterator> found;
    if (std::regex_search(file.begin(), file.end(), found, tag)) file.remove_suffix(found.str().size());
    return file;
}

std::vector<std::string> choose_gguf(const ModelSource& source, std::string_view tag) {
    const Models ggufs = ggufs_in(source.files);
    for (const auto& [stem, parts] : ggufs) {
        if (std::vector<std::string> files = files_of(stem, parts); std::ranges::contains(files, tag))
            return files;
    }
    const Models models = without_companions(ggufs);
    if (models.empty()) return {};
    if (tag == kNoTag) tag = {};
    std::string_view wanted = tag.empty() ? kDefaultTag : tag;
    Models matches = with_tag(models, wanted);
    if (matches.empty() && !tag.empty()) matches = with_tag(made_with_imatrix(ggufs), tag);
    // Of a repository that is only partly here, the rest may have the default.
    if (matches.empty() && tag.empty() && !source.may_have_more) {
        wanted = kFallbackTag;
        matches = with_tag(models, wanted);
        if (matches.empty()) matches = first_of(source, models);
    }
    if (matches.empty()) {
        throw Error(ErrorKind::not_found, fmt::format("{0} has no {1} model: write {0}:QUANT with one of {2}",
                                                      source.name, wanted, list_tags(models)));
    }
    const auto& [stem, parts] = plainest(matches);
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
