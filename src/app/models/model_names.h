#pragma once

#include <string_view>

namespace reprise::app {

/// A model's name without what Ollama's clients add to it: the host of Hugging Face, and the tag `latest`.
inline std::string_view plain_name(std::string_view name) {
    for (const std::string_view start : {"https://", "hf.co/", "huggingface.co/"}) {
        if (name.starts_with(start)) name.remove_prefix(start.size());
    }
    constexpr std::string_view kUsualTag = ":latest";
    if (name.ends_with(kUsualTag)) name.remove_suffix(kUsualTag.size());
    return name;
}

}  // namespace reprise::app
