#pragma once

#include <bitset>
#include <cstddef>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/tokenizer/encoding.h"

namespace reprise::model {

using tokenizer::TextRange;

/// The spellings of the tokens that give a prompt its structure, such as `<|im_end|>` and `<tool_call>`.
class Markers {
public:
    /// Whether a user-defined token is a marker. Models also define runs of spaces and HTML tags that way,
    /// and those are ordinary text.
    static bool looks_like_one(std::string_view spelling);

    /// `spelling` must outlive this. A marker that `strips_left` swallows the white space before it.
    void add(std::string_view spelling, bool strips_left);

    /// A place where a text is to be tokenized in two parts.
    struct Cut {
        size_t at = 0;
        bool inside_marker = false;
    };

    /// Returns the cuts in order. A marker that overlaps one of `literals` gets a cut inside it, so that it
    /// stays plain text. Other markers get a cut before them, which changes no token but saves time:
    /// llama.cpp's tokenizer is quadratic in the number of markers.
    [[nodiscard]] std::vector<Cut> cuts(std::string_view text, std::span<const TextRange> literals) const;

private:
    /// The longest marker that starts `text`, or nothing.
    [[nodiscard]] std::string_view match(std::string_view text) const;

    std::unordered_map<std::string_view, bool> strips_left_;
    std::set<size_t, std::greater<>> lengths_;
    std::bitset<256> first_bytes_;
};

}  // namespace reprise::model
