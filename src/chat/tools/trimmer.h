#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "chat/tools/text.h"

namespace reprise::tools {

/// Takes from a text, as it comes, the white space that a template puts around it.
class Trimmer {
public:
    Trimmer() = default;

    /// Drops as much of `indent` as the text starts with. `trailing` has the bytes that its end may lose.
    Trimmer(std::string_view indent, std::string_view trailing) : indent_(indent), trailing_(trailing) {}

    /// Returns the bytes that are now known to be kept.
    std::string push(char byte) {
        if (indent_.starts_with(byte)) {
            indent_.erase(0, 1);
            return {};
        }
        indent_.clear();
        held_ += byte;
        return trailing_.contains(byte) ? std::string() : std::exchange(held_, {});
    }

    /// Returns the rest, less as much of `padding` as it ends with.
    std::string end(std::string_view padding) {
        return std::string(without_back(std::exchange(held_, {}), padding));
    }

private:
    std::string indent_;
    std::string trailing_;
    std::string held_;
};

}  // namespace reprise::tools
