#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>

#include "kv/page_table.h"
#include "kv/snapshot.h"

// State for tests above the engine. A token's cells hold a hash of all tokens so far, so state from
// another prefix, or in the wrong place, always shows.
namespace reprise {

inline Tokens random_tokens(size_t count, unsigned seed) {
    std::mt19937 random(seed);
    Tokens tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(1 + random() % 999);
    return tokens;
}

inline Tokens operator+(Tokens a, const Tokens& b) {
    a.append_range(b);
    return a;
}

inline Tokens head(const Tokens& tokens, size_t count) {
    return {std::from_range, TokenSpan(tokens).first(count)};
}

inline uint64_t next_mark(uint64_t mark, Token token) {
    mark = (mark + static_cast<uint64_t>(token) + 1) * 0x9E3779B97F4A7C15U;
    return mark ^ (mark >> 29U);
}

/// A layout of 8-byte cells in `lines` lines.
inline kv::PageLayout marked_layout(size_t lines) {
    kv::PageLayout layout;
    layout.add({.lines = lines, .cell_bytes = sizeof(uint64_t)});
    return layout;
}

inline std::byte* cell_of(std::span<const kv::Page> pages, size_t token, size_t line) {
    return pages[token / kv::kPageTokens].get() +
           (line * kv::kPageTokens + token % kv::kPageTokens) * sizeof(uint64_t);
}

inline void write_mark(const kv::PageLayout& layout, std::span<const kv::Page> pages, size_t token,
                       uint64_t mark) {
    for (size_t line = 0; line < layout.token_bytes() / sizeof mark; ++line)
        std::memcpy(cell_of(pages, token, line), &mark, sizeof mark);
}

inline bool has_mark(const kv::PageLayout& layout, std::span<const kv::Page> pages, size_t token,
                     uint64_t mark) {
    for (size_t line = 0; line < layout.token_bytes() / sizeof mark; ++line) {
        if (std::memcmp(cell_of(pages, token, line), &mark, sizeof mark) != 0) return false;
    }
    return true;
}

inline kv::Bytes opaque_state(const kv::KvSpec& shape, uint64_t mark) {
    kv::Bytes bytes(shape.opaque_bytes);
    if (!bytes.empty()) std::memcpy(bytes.data(), &mark, sizeof mark);
    return bytes;
}

/// Adds one token to a table, as an engine would.
inline void append_mark(const kv::KvSpec& shape, kv::PageTable& table, uint64_t mark) {
    table.reserve(1);
    write_mark(shape.full, table.full(), table.length(), mark);
    write_mark(shape.window, table.window(), table.length(), mark);
    table.advance(1);
}

/// The state of `tokens`, with a checkpoint of `rank` at each of `positions`.
inline kv::Snapshot marked_snapshot(kv::KvPool& memory, const Tokens& tokens,
                                    const std::vector<size_t>& positions = {},
                                    kv::Priority rank = kv::Priority::newest) {
    kv::Snapshot snapshot{.scope = {"default"}, .tokens = tokens};
    kv::PageTable table(memory, {});
    uint64_t mark = 0;
    for (const Token token : tokens) {
        append_mark(memory.shape(), table, mark = next_mark(mark, token));
        if (std::ranges::contains(positions, table.length()))
            snapshot.checkpoints.push_back({table.checkpoint(opaque_state(memory.shape(), mark)), rank});
    }
    snapshot.pages.assign_range(table.full());
    return snapshot;
}

inline DocumentSpan span_of(const std::string& id, size_t begin, size_t end, int64_t version = 1) {
    return {.id = id, .name = name_of("default", id), .version = version, .begin = begin, .end = end};
}

inline Invalidation invalidation_of(const std::string& id, Tokens successor = {}, int64_t version = 2) {
    return {.tenant = "default",
            .name = name_of("default", id),
            .version = version,
            .successor = std::move(successor)};
}

/// Whether a sequence that starts from `prefix` has just the state of the first of `tokens`.
inline bool is_state_of(kv::KvPool& memory, const kv::Prefix& prefix, const Tokens& tokens) {
    const kv::KvSpec& shape = memory.shape();
    const kv::PageTable table(memory, prefix);
    uint64_t mark = 0;
    for (size_t i = 0; i < prefix.length; ++i) {
        mark = next_mark(mark, tokens[i]);
        if (!has_mark(shape.full, table.full(), i, mark)) return false;
        if (i >= shape.window_start(prefix.length) && !has_mark(shape.window, table.window(), i, mark))
            return false;
    }
    return !prefix.checkpoint || prefix.checkpoint->opaque == opaque_state(shape, mark);
}

inline kv::KvSpec dense_shape(size_t lines = 2) {
    return {.full = marked_layout(lines)};
}

/// Has every part that a checkpoint can hold.
inline kv::KvSpec hybrid_shape() {
    return {.full = marked_layout(2), .window = marked_layout(3), .window_tokens = 100, .opaque_bytes = 512};
}

}  // namespace reprise
