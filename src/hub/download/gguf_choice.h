#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hub/source.h"

namespace reprise::hub {

/// The files of the GGUF model in `source` that `tag` selects, in order; none if it has no GGUF model at all.
/// A tag is a file's path, or, ignoring case, a quantization or any longer part of a name. An empty tag means
/// what it does to llama.cpp: Q4_K_M, or else Q8_0, or else the first model by name. Projectors, importance
/// matrices and draft heads are not models. Throws `not_found`, with the choices, if nothing matches.
std::vector<std::string> choose_gguf(const ModelSource& source, std::string_view tag);

struct GgufModel {
    std::string stem;                ///< Its path, less the part's number and the extension.
    std::vector<std::string> files;  ///< In order, whether or not all are there.
    std::string tag;  ///< Selects it: its quantization as llama.cpp lists it, or else its path.
};

/// The models among `files`. The first is the one that an empty tag prefers.
std::vector<GgufModel> list_ggufs(const std::set<std::string>& files);

/// A GGUF file's name, less the quantization, the part's number and the extension.
std::string_view without_tag(std::string_view file);

/// The best projector for `model` among the `files` in its folder or a parent folder: the nearest folder
/// wins, and then the closest precision.
std::optional<std::string> choose_projector(const std::set<std::string>& files, std::string_view model);

}  // namespace reprise::hub
