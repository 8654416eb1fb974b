#include "cache/disk/record.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/os/file.h"
#include "cache/disk/checksum.h"

namespace reprise::store {
namespace {

/// A record is this header, its tokens, the payload, and the XXH3-64 of all those.
struct Header {
    std::array<char, 4> magic{'R', 'P', 'R', 'S'};
    uint16_t version = 1;
    Kind kind;
    LayerGroup group;
    uint32_t begin;
    uint32_t end;
    uint64_t payload_bytes;
    Key parent;
};
static_assert(sizeof(Header) == 56 && std::has_unique_object_representations_v<Header>);
static_assert(std::endian::native == std::endian::little);

template <class Parts>
std::vector<std::byte> front_matter(const Label& label, const Parts& payload) {
    Header header{.kind = label.kind,
                  .group = label.kind == Kind::cells ? LayerGroup::full : LayerGroup::window,
                  .begin = static_cast<uint32_t>(label.begin),
                  .end = static_cast<uint32_t>(label.end()),
                  .payload_bytes = 0,
                  .parent = label.parent};
    for (const auto& part : payload) header.payload_bytes += part.size();
    std::vector<std::byte> bytes(std::from_range, std::as_bytes(std::span(&header, 1)));
    bytes.append_range(std::as_bytes(std::span(label.tokens)));
    return bytes;
}

/// Calls `body` for pieces small enough to be still in the CPU's cache when they are passed over again.
template <class Byte, class Body>
void in_pieces(std::span<const std::span<Byte>> parts, const Body& body) {
    constexpr size_t kPieceBytes = size_t{256} * 1024;
    for (const std::span<Byte> part : parts) {
        for (size_t at = 0; at < part.size(); at += kPieceBytes)
            body(part.subspan(at, std::min(kPieceBytes, part.size() - at)));
    }
}

}  // namespace

Chain::Chain(std::vector<Key> keys, TokenSpan tokens) : tokens_(tokens), keys_(std::move(keys)) {
    Hasher hasher;
    for (const Token token : tokens.subspan(keys_.size() - 1))
        keys_.push_back(hasher.value(keys_.back()).value(token).finish());
}

Key Label::entry() const {
    if (kind == Kind::cells && !tokens.empty()) return Chain(parent, TokenSpan(tokens).first(1)).at(1);
    return Hasher().text("checkpoint").value(parent).finish();
}

uint64_t record_bytes(const Label& label, size_t payload_bytes) {
    return sizeof(Header) + std::span(label.tokens).size_bytes() + payload_bytes + sizeof(Checksum::Value);
}

void write_record(const std::filesystem::path& path, const Label& label,
                  std::span<const std::span<const std::byte>> payload) {
    File file = File::create(path);
    Checksum checksum;
    const auto write = [&](std::span<const std::byte> bytes) {
        checksum.add(bytes);
        file.write(bytes);
    };
    write(front_matter(label, payload));
    in_pieces(payload, write);
    file.write(checksum.value());
}

Verdict read_record(const std::filesystem::path& path, const Label& label,
                    std::span<const std::span<std::byte>> payload) try {
    File file = File::open(path);
    const std::vector<std::byte> expected = front_matter(label, payload);
    std::vector<std::byte> front(expected.size());
    if (file.read(front) != front.size() || front != expected) return Verdict::damaged;
    Checksum checksum;
    checksum.add(front);
    in_pieces(payload, [&](std::span<std::byte> piece) { checksum.add(piece.first(file.read(piece))); });
    Checksum::Value stored{};
    return file.read(stored) == stored.size() && stored == checksum.value() ? Verdict::sound
                                                                            : Verdict::damaged;
} catch (const Error& error) {
    return error.fault() == Fault::not_found ? Verdict::missing : Verdict::damaged;
}

std::vector<std::byte> encode_record(const Label& label,
                                     std::span<const std::span<const std::byte>> payload) {
    std::vector<std::byte> bytes = front_matter(label, payload);
    size_t payload_bytes = 0;
    for (const auto& part : payload) payload_bytes += part.size();
    bytes.reserve(record_bytes(label, payload_bytes));
    for (const auto& part : payload) bytes.append_range(part);
    Checksum checksum;
    checksum.add(bytes);
    bytes.append_range(checksum.value());
    return bytes;
}

std::optional<RecordView> parse_record(std::span<const std::byte> bytes) {
    Header header{};
    if (bytes.size() < sizeof header + sizeof(Checksum::Value)) return std::nullopt;
    std::memcpy(&header, bytes.data(), sizeof header);
    const std::span<const std::byte> checked = bytes.first(bytes.size() - sizeof(Checksum::Value));
    const std::span<const std::byte> body = checked.subspan(sizeof header);
    const size_t count = header.end - header.begin;
    if (header.kind > Kind::checkpoint || count > body.size() / sizeof(Token)) return std::nullopt;

    RecordView view{.label = {.kind = header.kind,
                              .parent = header.parent,
                              .begin = header.begin,
                              .tokens = Tokens(count)},
                    .payload = body.subspan(count * sizeof(Token))};
    std::ranges::copy(body.first(count * sizeof(Token)),
                      std::as_writable_bytes(std::span(view.label.tokens)).begin());
    Checksum checksum;
    checksum.add(checked);
    const std::vector<std::byte> front = front_matter(view.label, std::array{view.payload});
    if (!std::ranges::equal(front, bytes.first(front.size())) ||
        !std::ranges::equal(checksum.value(), bytes.subspan(checked.size()))) {
        return std::nullopt;
    }
    return view;
}

}  // namespace reprise::store
