#include "cache/disk/record.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/os/file.h"
#include "cache/disk/checksum.h"

namespace reprise::disk {
namespace {

/// A record is this header, its tokens, the payload, and the XXH3-64 of all those.
struct StoredHeader {
    std::array<char, 4> magic{'R', 'P', 'R', 'S'};
    uint16_t version = 1;
    RecordKind kind;
    LayerGroup group;
    uint32_t begin;
    uint32_t end;
    uint64_t payload_bytes;
    Key parent;
};
static_assert(sizeof(StoredHeader) == 56 && std::has_unique_object_representations_v<StoredHeader>);
static_assert(std::endian::native == std::endian::little);

template <class Parts>
std::vector<std::byte> front_matter(const RecordHeader& header, const Parts& payload) {
    StoredHeader stored{.kind = header.kind,
                        .group = header.kind == RecordKind::cells ? LayerGroup::full : LayerGroup::window,
                        .begin = static_cast<uint32_t>(header.begin),
                        .end = static_cast<uint32_t>(header.end()),
                        .payload_bytes = 0,
                        .parent = header.parent};
    for (const auto& part : payload) stored.payload_bytes += part.size();
    std::vector<std::byte> bytes(std::from_range, std::as_bytes(std::span(&stored, 1)));
    bytes.append_range(std::as_bytes(std::span(header.tokens)));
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

PrefixHashes::PrefixHashes(std::vector<Key> keys, TokenSpan tokens)
    : tokens_(tokens), keys_(std::move(keys)) {
    Hasher hasher;
    for (const Token token : tokens.subspan(keys_.size() - 1))
        keys_.push_back(hasher.value(keys_.back()).value(token).finish());
}

Key RecordHeader::entry() const {
    if (kind == RecordKind::cells && !tokens.empty())
        return PrefixHashes(parent, TokenSpan(tokens).first(1)).at(1);
    return Hasher().text("checkpoint").value(parent).finish();
}

uint64_t record_bytes(const RecordHeader& header, size_t payload_bytes) {
    return sizeof(StoredHeader) + std::span(header.tokens).size_bytes() + payload_bytes +
           sizeof(Checksum::Value);
}

void write_record(const std::filesystem::path& path, const RecordHeader& header,
                  std::span<const std::span<const std::byte>> payload) {
    File file = File::create(path);
    Checksum checksum;
    const auto write = [&](std::span<const std::byte> bytes) {
        checksum.add(bytes);
        file.write(bytes);
    };
    write(front_matter(header, payload));
    in_pieces(payload, write);
    file.write(checksum.value());
}

ReadStatus read_record(const std::filesystem::path& path, const RecordHeader& header,
                       std::span<const std::span<std::byte>> payload) try {
    File file = File::open(path);
    const std::vector<std::byte> expected = front_matter(header, payload);
    std::vector<std::byte> front(expected.size());
    if (file.read(front) != front.size() || front != expected) return ReadStatus::damaged;
    Checksum checksum;
    checksum.add(front);
    in_pieces(payload, [&](std::span<std::byte> piece) { checksum.add(piece.first(file.read(piece))); });
    Checksum::Value stored{};
    return file.read(stored) == stored.size() && stored == checksum.value() ? ReadStatus::sound
                                                                            : ReadStatus::damaged;
} catch (const Error& error) {
    return error.kind() == ErrorKind::not_found ? ReadStatus::missing : ReadStatus::damaged;
}

std::vector<std::byte> encode_record(const RecordHeader& header,
                                     std::span<const std::span<const std::byte>> payload) {
    std::vector<std::byte> bytes = front_matter(header, payload);
    size_t payload_bytes = 0;
    for (const auto& part : payload) payload_bytes += part.size();
    bytes.reserve(record_bytes(header, payload_bytes));
    for (const auto& part : payload) bytes.append_range(part);
    Checksum checksum;
    checksum.add(bytes);
    bytes.append_range(checksum.value());
    return bytes;
}

std::optional<RecordView> parse_record(std::span<const std::byte> bytes) {
    StoredHeader header{};
    if (bytes.size() < sizeof header + sizeof(Checksum::Value)) return std::nullopt;
    std::memcpy(&header, bytes.data(), sizeof header);
    const std::span<const std::byte> checked = bytes.first(bytes.size() - sizeof(Checksum::Value));
    const std::span<const std::byte> body = checked.subspan(sizeof header);
    const size_t count = header.end - header.begin;
    if (header.kind > RecordKind::checkpoint || count > body.size() / sizeof(Token)) return std::nullopt;

    RecordView view{.header = {.kind = header.kind,
                               .parent = header.parent,
                               .begin = header.begin,
                               .tokens = Tokens(count)},
                    .payload = body.subspan(count * sizeof(Token))};
    std::ranges::copy(body.first(count * sizeof(Token)),
                      std::as_writable_bytes(std::span(view.header.tokens)).begin());
    Checksum checksum;
    checksum.add(checked);
    const std::vector<std::byte> front = front_matter(view.header, std::array{view.payload});
    if (!std::ranges::equal(front, bytes.first(front.size())) ||
        !std::ranges::equal(checksum.value(), bytes.subspan(checked.size()))) {
        return std::nullopt;
    }
    return view;
}

}  // namespace reprise::disk
