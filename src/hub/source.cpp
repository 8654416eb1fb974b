#include "hub/source.h"

#include <fmt/format.h>

#include "base/error.h"

namespace reprise::hub {

namespace fs = std::filesystem;

fs::path ModelSource::fetch(const std::string& file) const {
    if (!files.contains(file) || (obtain && !obtain(file))) {
        throw Error(ErrorKind::not_found,
                    fmt::format("{} lacks the file {}: the model is incomplete, so copy "
                                "it again or use another",
                                name, file));
    }
    return folder / file;
}

std::pair<std::string, std::string> split_quant(std::string_view spec) {
    const size_t colon = spec.rfind(':');
    if (colon == std::string_view::npos) return {std::string(spec), ""};
    return {std::string(spec.substr(0, colon)), std::string(spec.substr(colon + 1))};
}

Error file_error(const fs::filesystem_error& error) {
    return {ErrorKind::unavailable,
            fmt::format("cannot use {}: {}", error.path1().string(), error.code().message())};
}

std::set<std::string> files_under(const fs::path& folder) {
    std::set<std::string> files;
    if (!fs::exists(folder)) return files;
    fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied);
    for (; entry != fs::recursive_directory_iterator(); ++entry) {
        const bool is_hidden = entry->path().filename().native().starts_with('.');
        if (is_hidden || entry.depth() > 0) entry.disable_recursion_pending();
        std::error_code broken_link;
        if (!is_hidden && entry->is_regular_file(broken_link)) {
            files.insert(entry->path().lexically_relative(folder));
        }
    }
    return files;
}

}  // namespace reprise::hub
