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

/// UTF-8 text that tracks where its parts came from, as in taint tracking. The caller decides what a tag
/// means, and 0 means untagged.
///
/// Tags follow their bytes through every string operation of a template. A character that is escaped or
/// changes case keeps its tag. The template's own text is untagged, as are numbers, padding, and the
/// punctuation of `tojson`. If an operation cannot be tracked exactly, its whole result is tagged.
class Text {
public:
    Text() = default;
    /// Tags all of `bytes` with `tag`.
    explicit Text(std::string bytes, uint32_t tag = 0);

    [[nodiscard]] const std::string& bytes() const { return bytes_; }
    /// The ranges are sorted, disjoint and non-empty. Adjacent ranges have different tags.
    [[nodiscard]] const std::vector<TaggedRange>& tagged_ranges() const { return ranges_; }
    [[nodiscard]] size_t size() const { return bytes_.size(); }
    [[nodiscard]] bool empty() const { return bytes_.empty(); }

    /// The tag of one byte.
    [[nodiscard]] uint32_t tag_at(size_t offset) const;
    /// The tag of the first tagged range, or 0.
    [[nodiscard]] uint32_t first_tag() const { return ranges_.empty() ? 0 : ranges_.front().tag; }
    /// The bytes from `begin` up to `end`, with their tags.
    [[nodiscard]] Text slice(size_t begin, size_t end) const;

    void append(const Text& other) { append(other, 0, other.size()); }
    void append(const Text& other, size_t begin, size_t end);
    void append(std::string_view bytes, uint32_t tag = 0);

    bool operator==(const Text&) const = default;

private:
    [[nodiscard]] std::span<const TaggedRange> ranges_from(size_t offset) const;
    void add_range(TaggedRange range);

    std::string bytes_;
    std::vector<TaggedRange> ranges_;
};

}  // namespace reprise::jinja
