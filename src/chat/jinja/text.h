#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::jinja {

/// Says that the bytes from `begin` up to `end` came from the input that was given this tag.
struct TaggedRange {
    size_t begin;
    size_t end;
    uint32_t tag;

    bool operator==(const TaggedRange&) const = default;
};

/// UTF-8 that remembers where its parts came from. What a tag means is up to the caller; 0 is no mark.
///
/// Marks follow their bytes through all that a template can do to a string. A character that is escaped or
/// changes case keeps its tag. What the template spells itself has none, and neither have numbers, padding,
/// and the punctuation of `tojson`. What cannot be followed exactly is marked whole.
class Text {
public:
    Text() = default;
    /// Marks all of `bytes` with `tag`.
    explicit Text(std::string bytes, uint32_t tag = 0);

    [[nodiscard]] const std::string& bytes() const { return bytes_; }
    /// In order, disjoint and never empty. Neighbours that touch have different tags.
    [[nodiscard]] const std::vector<TaggedRange>& marks() const { return marks_; }
    [[nodiscard]] size_t size() const { return bytes_.size(); }
    [[nodiscard]] bool empty() const { return bytes_.empty(); }

    /// The tag of one byte.
    [[nodiscard]] uint32_t tag_at(size_t offset) const;
    /// The tag of the first mark, or 0.
    [[nodiscard]] uint32_t first_tag() const { return marks_.empty() ? 0 : marks_.front().tag; }
    /// The bytes from `begin` up to `end`, with their marks.
    [[nodiscard]] Text slice(size_t begin, size_t end) const;

    void append(const Text& other) { append(other, 0, other.size()); }
    void append(const Text& other, size_t begin, size_t end);
    void append(std::string_view bytes, uint32_t tag = 0);

    bool operator==(const Text&) const = default;

private:
    [[nodiscard]] std::span<const TaggedRange> marks_from(size_t offset) const;
    void add_mark(TaggedRange mark);

    std::string bytes_;
    std::vector<TaggedRange> marks_;
};

}  // namespace reprise::jinja
