#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "app/sections.h"
#include "documents/document.h"
#include "scheduler/request.h"

namespace reprise::app {

/// A text that an answer may draw on. It stays as it was fetched, whatever happens to the document.
struct Source {
    documents::DocumentInfo info;  ///< Of a text that came with the request, only its pages are set.
    std::string name;              ///< What the user calls it.
    std::string text;

    [[nodiscard]] bool is_stored() const { return !info.id.empty(); }
};

using SourceRef = std::shared_ptr<const Source>;

/// Marks a part of `source` in a prompt, so that its state is removed with the document. A part that has the
/// document's id is also protected from eviction. One without is known by the hash of the whole text.
void stamp_source(scheduler::Request::Document& part, const Source& source);

/// `inner` must be a view of `text`.
inline TextRange range_in(std::string_view text, std::string_view inner) {
    const auto begin = static_cast<size_t>(inner.data() - text.data());
    return {.begin = begin, .end = begin + inner.size()};
}

/// A range of bytes of a source.
struct Excerpt {
    SourceRef source;
    TextRange range;

    static Excerpt all_of(const SourceRef& source) {
        return {source, {.begin = 0, .end = source->text.size()}};
    }

    [[nodiscard]] std::string_view text() const { return range.of(source->text); }
    [[nodiscard]] std::optional<size_t> page() const { return documents::page_at(source->info, range.begin); }

    /// The part that `inner`, a view of text(), shows.
    [[nodiscard]] Excerpt part(std::string_view inner) const {
        return {source, range_in(source->text, inner)};
    }

    [[nodiscard]] bool contains(const Excerpt& other) const {
        return source == other.source && range.begin <= other.range.begin && other.range.end <= range.end;
    }
};

}  // namespace reprise::app
