#include "model/llama/state_codec.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace reprise::model {
namespace {

using kv::Bytes;

constexpr size_t kHeaderBytes = 8;

void require_format(bool holds) {
    if (!holds) throw Error(ErrorKind::internal, "llama.cpp's saved state has an unexpected layout");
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

    void expect(size_t value, size_t times = 1) {
        for (; times > 0; --times) require_format(number() == value);
    }

    [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }

    /// What was taken since `earlier` was copied from this reader.
    [[nodiscard]] Bytes since(const Reader& earlier) const { return {earlier.rest_.data(), rest_.data()}; }

private:
    std::span<const std::byte> rest_;
};

/// Collects runs of bytes with gaps between them, and touches no memory for the gaps.
class StateCodec::Writer {
public:
    explicit Writer(const Bytes& header) { append(header); }

    void append(std::span<const std::byte> bytes) { runs_.back().second.append_range(bytes); }

    template <class T = uint32_t>
    void number(size_t value, size_t times = 1) {
        const auto word = static_cast<T>(value);
        for (; times > 0; --times) append(std::as_bytes(std::span(&word, 1)));
    }

    void skip(size_t count) { runs_.emplace_back(size() + count, Bytes()); }

    [[nodiscard]] MappedMemory finish() const {
        MappedMemory memory(size());
        for (const auto& [offset, bytes] : runs_) std::ranges::copy(bytes, memory.bytes().data() + offset);
        return memory;
    }

private:
    [[nodiscard]] size_t size() const { return runs_.back().first + runs_.back().second.size(); }

    std::vector<std::pair<size_t, Bytes>> runs_{1};  ///< Each with its offset.
};

std::optional<StateCodec> StateCodec::learn(std::span<const std::byte> empty,
                                            std::span<const std::byte> one_token, Hints hints) try {
    StateCodec codec;
    codec.hints_ = hints;
    // An empty cache starts with its count of streams, and empty recurrent state with a cell count of 0.
    Reader nothing(empty);
    codec.header_.assign_range(nothing.take(kHeaderBytes));
    while (!nothing.rest().empty() && Reader(nothing).number() == hints.streams) {
        nothing.number();
        nothing.expect(0, hints.streams);
        codec.caches_.emplace_back();
    }
    codec.no_recurrent_state_.assign_range(nothing.rest());
    require_format(codec.caches_.size() <= 2 && nothing.rest().empty() != hints.has_recurrent_state);
    if (codec.caches_.size() == 2 && hints.window_tokens > 0) {
        require_format(!hints.has_image_positions);  // A window's cells are found by their positions.
        codec.caches_.back().is_window = true;
        codec.shape_.window_tokens = hints.window_tokens;
    }

    Reader sample(one_token);
    sample.take(kHeaderBytes);
    for (Cache& cache : codec.caches_) codec.learn_cache(cache, sample);
    codec.shape_.opaque_bytes = sample.rest().size();
    require_format(hints.has_recurrent_state ? sample.number() == 1 : sample.rest().empty());
    return codec;
} catch (const Error&) {
    return std::nullopt;
}

void StateCodec::learn_cache(Cache& cache, Reader& sample) {
    sample.expect(hints_.streams);
    sample.expect(1);  // The first stream's cells.
    sample.expect(0);  // The position.
    sample.expect(1);  // The number of sequence ids, which come last.
    sample.expect(0, hints_.has_image_positions ? 3 : 1);

    kv::PageLayout& layout = cache.is_window ? shape_.window : shape_.full;
    cache.first_tensor = tensors_.size();
    const Reader at_cache = sample;
    const bool is_transposed = sample.number() != 0;
    const size_t layers = sample.number();
    cache.header = sample.since(at_cache);
    for (size_t i = 0; i < layers * (hints_.has_values ? 2 : 1); ++i) {
        const Reader at_tensor = sample;
        sample.number();  // The type.
        kv::Strip strip{.lines = 1};
        const bool is_by_element = is_transposed && i >= layers;
        strip.cell_bytes = is_by_element ? sample.number() : sample.number<uint64_t>();
        if (is_by_element) strip.lines = sample.number();
        require_format(strip.cell_bytes >= sizeof(Marker));
        cache.tensor_headers.push_back(sample.since(at_tensor));
        tensors_.push_back({.strip = strip, .page_offset = layout.add(strip), .is_window = cache.is_window});
        sample.take(strip.lines * strip.cell_bytes);
    }
    sample.expect(0, hints_.streams - 1);
}

std::span<const std::byte> StateCodec::recurrent_part(std::span<const std::byte> state) const {
    require_format(state.size() >= shape_.opaque_bytes);
    return state.last(shape_.opaque_bytes);
}

/// The cells are written as the first stream's. llama.cpp loads them into the stream of their sequence.
void StateCodec::write_cache(const Cache& cache, std::span<const kv::Position> cells, Writer& out,
                             bool is_marked) const {
    out.number(hints_.streams);
    out.number(cells.size());
    for (const kv::Position& position : cells) {
        out.number(position.time);
        out.number(1);
        if (hints_.has_image_positions) {
            out.number(position.column);
            out.number(position.row);
        }
        out.number(0);  // The sequence id, which llama.cpp replaces.
    }
    if (!cells.empty()) {
        out.append(cache.header);
        for (size_t index = cache.first_tensor; const Bytes& header : cache.tensor_headers) {
            const kv::Strip& strip = tensors_[index++].strip;
            out.append(header);
            out.number<Marker>(is_marked ? index : 0);
            out.skip(cells.size() * strip.lines * strip.cell_bytes - sizeof(Marker));
        }
    }
    out.number(0, hints_.streams - 1);
}

MappedMemory StateCodec::write_full(std::span<const kv::Position> cells) const {
    Writer out(header_);
    for (const Cache& cache : caches_) write_cache(cache, cache.is_window ? cells.first(0) : cells, out);
    out.append(no_recurrent_state_);
    return out.finish();
}

MappedMemory StateCodec::write_partial(std::span<const kv::Position> cells,
                                       std::span<const std::byte> recurrent) const {
    require_format(recurrent.size() == shape_.opaque_bytes);
    Writer out(header_);
    if (shape_.window_tokens > 0) write_cache(caches_.back(), cells, out);
    out.append(recurrent);
    return out.finish();
}

MappedMemory StateCodec::write_marked() const {
    Writer out(header_);
    for (const Cache& cache : caches_) write_cache(cache, {{kv::Position()}}, out, /*is_marked=*/true);
    out.append(no_recurrent_state_);
    return out.finish();
}

}  // namespace reprise::model
