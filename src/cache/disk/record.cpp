#include "cache/disk/record.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "base/log.h"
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
std::vector<std::byte> encode_header(const RecordHeader& header, const Parts& payload) {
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

/// Calls `body` on chunks that fit the CPU cache, since each is passed over twice: for I/O and the checksum.
template <class Byte, class Body>
void for_each_chunk(std::span<const std::span<Byte>> parts, const Body& body) {
    constexpr size_t kChunkBytes = size_t{256} * 1024;
    for (const std::span<Byte> part : parts) {
        for (size_t at = 0; at < part.size(); at += kChunkBytes)
            body(part.subspan(at, std::min(kChunkBytes, part.size() - at)));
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
                  std::span<const std::span<const std::byte>> payload, Env& env) {
    File file = File::create(path, env);
    Checksum checksum;
    const auto write = [&](std::span<const std::byte> bytes) {
        checksum.add(bytes);
        file.write(bytes);
    };
    write(encode_header(header, payload));
    for_each_chunk(payload, write);
    file.write(checksum.value());
}

ReadStatus classify_read_failure(const std::exception& failure) {
    const auto* error = dynamic_cast<const IoError*>(&failure);
    if (error != nullptr && (error->code() == std::errc::no_such_file_or_directory ||
                             error->code() == std::errc::not_a_directory))
        return ReadStatus::missing;
    static std::atomic_flag has_warned;
    if (has_warned.test_and_set()) {
        log::debug("disk cache: {}", failure.what());
    } else {
        log::warning("cached state could not be read, so it is computed again: {}", failure.what());
    }
    return ReadStatus::io_error;
}

ReadStatus read_record(const std::filesystem::path& path, const RecordHeader& header,
                       std::span<const std::span<std::byte>> payload, Env& env) try {
    File file = File::open(path, env);
    const std::vector<std::byte> expected = encode_header(header, payload);
    std::vector<std::byte> front(expected.size());
    if (file.read(front) != front.size() || front != expected) return ReadStatus::damaged;
    Checksum checksum;
    checksum.add(front);
    for_each_chunk(payload, [&](std::span<std::byte> chunk) { checksum.add(chunk.first(file.read(chunk))); });
    Checksum::Value stored{};
    return file.read(stored) == stored.size() && stored == checksum.value() ? ReadStatus::ok
                                                                            : ReadStatus::damaged;
} catch (const std::exception& failure) {
    return classify_read_failure(failure);
}

std::vector<std::byte> encode_record(const RecordHeader& header,
                                     std::span<const std::span<const std::byte>> payload) {
    std::vector<std::byte> bytes = encode_header(header, payload);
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
    const std::vector<std::byte> front = encode_header(view.header, std::array{view.payload});
    if (!std::ranges::equal(front, bytes.first(front.size())) ||
        !std::ranges::equal(checksum.value(), bytes.subspan(checked.size()))) {
        return std::nullopt;
    }
    return view;
}

}  // namespace reprise::disk
