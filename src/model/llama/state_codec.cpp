#include "model/llama/state_codec.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace reprise::model {
namespace {

using kv::Bytes;
using kv::kPageTokens;

constexpr size_t kHeaderBytes = 8;

void require_format(bool holds) {
    if (!holds) throw Error(ErrorKind::internal, "llama.cpp's saved state has an unexpected layout");
}

void append(Bytes& out, size_t number) {
    const auto word = static_cast<uint32_t>(number);
    out.append_range(std::as_bytes(std::span(&word, 1)));
}

/// Calls `body(offset of the line in a page)` for each line of the strip at `offset`, and advances `offset`.
template <class Body>
void for_each_line(const kv::Strip& strip, size_t& offset, const Body& body) {
    for (size_t line = 0; line < strip.lines; ++line, offset += kPageTokens * strip.cell_bytes) body(offset);
}

}  // namespace

class StateCodec::Reader {
public:
    explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

    std::span<const std::byte> take(size_t count) {
        require_format(count <= rest_.size());
        return std::exchange(rest_, rest_.subspan(count)).first(count);
    }

    template <class T = uint32_t>
    T number() {
        T value{};
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    }

    [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }

    /// What was taken since `earlier` was copied from this reader.
    [[nodiscard]] Bytes since(const Reader& earlier) const { return {earlier.rest_.data(), rest_.data()}; }

private:
    std::span<const std::byte> rest_;
};

std::optional<StateCodec> StateCodec::learn(std::span<const std::byte> empty,
                                            std::span<const std::byte> one_token, Hints hints) try {
    StateCodec codec;
    codec.hints_ = hints;
    // An empty cache starts with a stream count of 1, and empty recurrent state with a cell count of 0.
    Reader nothing(empty);
    codec.header_.assign_range(nothing.take(kHeaderBytes));
    while (!nothing.rest().empty() && Reader(nothing).number() == 1) {
        require_format(codec.read_indexes(nothing).empty());
        codec.caches_.emplace_back();
    }
    codec.no_recurrent_state_.assign_range(nothing.rest());
    require_format(codec.caches_.size() <= 2 && nothing.rest().empty() != hints.has_recurrent_state);
    if (codec.caches_.size() == 2 && hints.window_tokens > 0) {
        codec.caches_.back().is_window = true;
        codec.shape_.window_tokens = hints.window_tokens;
    }

    Reader sample(one_token);
    sample.take(kHeaderBytes);
    for (Cache& cache : codec.caches_) {
        require_format(codec.read_indexes(sample) == std::vector<size_t>{0});
        kv::PageLayout& layout = cache.is_window ? codec.shape_.window : codec.shape_.full;
        cache.page_offset = layout.page_bytes();
        const Reader at_cache = sample;
        const bool is_transposed = sample.number() != 0;
        const size_t layers = sample.number();
        cache.header = sample.since(at_cache);
        for (size_t i = 0; i < layers * (hints.has_values ? 2 : 1); ++i) {
            const Reader at_tensor = sample;
            sample.number();  // The type.
            kv::Strip strip{.lines = 1};
            const bool is_by_element = is_transposed && i >= layers;
            strip.cell_bytes = is_by_element ? sample.number() : sample.number<uint64_t>();
            if (is_by_element) strip.lines = sample.number();
            cache.tensors.push_back({.header = sample.since(at_tensor), .strip = strip});
            layout.add(strip);
            sample.take(strip.lines * strip.cell_bytes);
        }
    }
    codec.shape_.opaque_bytes = sample.rest().size();
    require_format(hints.has_recurrent_state ? sample.number() == 1 : sample.rest().empty());
    return codec;
} catch (const Error&) {
    return std::nullopt;
}

/// llama.cpp may have dropped the cells of earlier chunks, which no later token sees.
size_t StateCodec::window_start(size_t length) const {
    const size_t start = shape_.window_start(length);
    if (!hints_.has_chunked_window || length == 0) return start;
    return std::max(start, length - 1 - (length - 1) % hints_.window_tokens);
}

std::vector<size_t> StateCodec::read_indexes(Reader& reader, const kv::Positions& positions) const {
    require_format(reader.number() == 1);  // Streams.
    std::vector<size_t> indexes;
    for (size_t count = reader.number(); count > 0; --count) {
        kv::Position position{.time = reader.number()};
        require_format(reader.number() == 1);  // The number of sequence ids, which come last.
        if (hints_.has_image_positions) {
            position.column = reader.number();
            position.row = reader.number();
        }
        reader.number();
        indexes.push_back(positions.index_of(position));
    }
    return indexes;
}

void StateCodec::read_cells(std::span<const std::byte> state, const kv::PageTable& table, size_t begin,
                            size_t end) const {
    Reader reader(state);
    reader.take(kHeaderBytes);
    for (const Cache& cache : caches_) {
        const std::span<const kv::Page> pages = cache.is_window ? table.window() : table.full();
        const size_t first = cache.is_window ? std::clamp(window_start(table.length()), begin, end) : begin;
        const auto is_needed = [&](size_t index) { return index >= first && index < end; };
        const std::vector<size_t> indexes = read_indexes(reader, table.positions());
        require_format(std::cmp_equal(std::ranges::count_if(indexes, is_needed), end - first));
        if (indexes.empty()) continue;

        reader.take(cache.header.size());
        size_t offset = cache.page_offset;
        for (const auto& [header, strip] : cache.tensors) {
            require_format(std::ranges::equal(reader.take(header.size()), header));
            for_each_line(strip, offset, [&](size_t line) {
                for (const size_t index : indexes) {
                    const auto cell = reader.take(strip.cell_bytes);
                    if (!is_needed(index)) continue;
                    std::ranges::copy(
                        cell, pages[index / kPageTokens].get() + line + index % kPageTokens * cell.size());
                }
            });
        }
    }
}

std::span<const std::byte> StateCodec::recurrent_part(std::span<const std::byte> state) const {
    require_format(state.size() >= shape_.opaque_bytes);
    return state.last(shape_.opaque_bytes);
}

void StateCodec::write_cache(const Cache& cache, std::span<const kv::Page> pages,
                             const kv::Positions& positions, size_t begin, size_t end, Bytes& out) const {
    append(out, 1);
    append(out, end - begin);
    if (begin == end) return;
    for (size_t index = begin; index < end; ++index) {
        const kv::Position position = positions.at(index);
        append(out, position.time);
        append(out, 1);
        if (hints_.has_image_positions) {
            append(out, position.column);
            append(out, position.row);
        }
        append(out, 0);  // The sequence id, which llama.cpp replaces on restore.
    }
    out.append_range(cache.header);
    size_t offset = cache.page_offset;
    for (const auto& [header, strip] : cache.tensors) {
        out.append_range(header);
        for_each_line(strip, offset, [&](size_t line) {
            for (size_t page = begin / kPageTokens; page * kPageTokens < end; ++page) {
                const kv::Cells cells = kv::cells_of(page, begin, end);
                out.append_range(std::span(pages[page].get() + line + cells.begin * strip.cell_bytes,
                                           cells.size() * strip.cell_bytes));
            }
        });
    }
}

Bytes StateCodec::write_block(const kv::PageTable& table, size_t begin, size_t end) const {
    Bytes out = header_;
    for (const Cache& cache : caches_)
        write_cache(cache, table.full(), table.positions(), cache.is_window ? end : begin, end, out);
    out.append_range(no_recurrent_state_);
    return out;
}

Bytes StateCodec::write_checkpoint(const kv::PageTable& table, std::span<const std::byte> recurrent) const {
    require_format(recurrent.size() == shape_.opaque_bytes);
    Bytes out = header_;
    if (shape_.window_tokens > 0) {
        write_cache(caches_.back(), table.window(), table.positions(), window_start(table.length()),
                    table.length(), out);
    }
    out.append_range(recurrent);
    return out;
}

}  // namespace reprise::model
