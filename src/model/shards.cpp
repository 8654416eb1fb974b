#include "model/shards.h"

#include <fmt/format.h>

#include <regex>
#include <string>

namespace reprise::model {

std::vector<std::filesystem::path> shards_of(const std::filesystem::path& path) {
    const std::string name = path.filename();
    std::smatch split;
    if (!std::regex_match(name, split, std::regex(R"((.*)-\d{5}-of-((?!0{5})\d{5})\.gguf)"))) return {path};
    std::vector<std::filesystem::path> shards;
    for (int shard = 1; shard <= std::stoi(split[2]); ++shard) {
        shards.push_back(path.parent_path() /
                         fmt::format("{}-{:05}-of-{}.gguf", split.str(1), shard, split.str(2)));
    }
    return shards;
}

}  // namespace reprise::model
