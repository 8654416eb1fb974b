#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "server/fields/source_fields.h"
#include "server/http/json.h"

namespace reprise::server {

/// Divides an answer's text into Anthropic's text blocks, as the text comes. A sentence is held back until it
/// is whole, since its citations are not known before. The result does not depend on how the text is chunked.
class CitedSentences {
public:
    struct Sentence {
        std::string text;
        std::vector<Json> citations;  ///< In Anthropic's shapes.
        bool starts_block = true;     ///< Neighbours without citations share one.
    };

    /// `attribution` must outlive this. If `is_one_piece`, as JSON must be, all is held back until finish().
    CitedSentences(const Attribution& attribution, bool is_one_piece)
        : attribution_(attribution), is_one_piece_(is_one_piece) {}

    std::vector<Sentence> read(std::string_view text);
    std::vector<Sentence> finish();

private:
    void take_whole(std::vector<Sentence>& sentences);
    Sentence cite(std::string_view text);

    const Attribution& attribution_;
    bool is_one_piece_;
    std::string pending_;
    bool is_plain_block_open_ = false;
};

}  // namespace reprise::server
