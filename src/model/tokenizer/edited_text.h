#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/encoding.h"

namespace reprise::tokenizer {

/// A text that is rewritten in passes, and that remembers where each of its bytes came from.
class EditedText {
public:
    /// `original` must outlive this. It is not copied until it is changed.
    explicit EditedText(std::string_view original) : view_(original) {}
    EditedText(const EditedText&) = delete;
    EditedText& operator=(const EditedText&) = delete;

    /// The text as of the last commit().
    [[nodiscard]] std::string_view view() const { return view_; }

    /// Replaces a range of view() that is not empty, and that lies after the others of this pass.
    void replace(TextRange range, std::string_view replacement);

    /// Ends a pass.
    void commit();

    /// The byte of the original that byte `at` of view() came from. For a replacement, that is the first byte
    /// of what it replaced.
    [[nodiscard]] size_t origin(size_t at) const;

private:
    /// A replacement that changed the length: its bytes in the new text, and its end in the old one.
    struct Edit {
        uint32_t begin, end, old_end;
    };

    std::string_view view_;
    std::string text_;
    std::vector<std::deque<Edit>>
        passes_;  ///< There may be millions, which a vector would hold twice as it grew.

    // The pass in progress.
    std::string next_;
    std::deque<Edit> edits_;
    size_t consumed_ = 0;  ///< The bytes of view() that `next_` stands for.
};

}  // namespace reprise::tokenizer
