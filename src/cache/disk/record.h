#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/key.h"
#include "base/os/env.h"
#include "base/token.h"

namespace reprise::disk {

/// The chained hash of every prefix of a token sequence. Each key is the hash of the previous key and one
/// more token. The root key identifies the model and the scope, so a key identifies everything that the state
/// at its position depends on.
class PrefixHashes {
public:
    PrefixHashes(const Key& root, TokenSpan tokens) : PrefixHashes(std::vector{root}, tokens) {}

    /// Extends `keys`, which must be the hashes of a prefix of `tokens`.
    PrefixHashes(std::vector<Key> keys, TokenSpan tokens);

    [[nodiscard]] std::vector<Key> keys() && { return std::move(keys_); }

    [[nodiscard]] TokenSpan tokens() const { return tokens_; }
    [[nodiscard]] const Key& at(size_t length) const { return keys_[length]; }

private:
    TokenSpan tokens_;
    std::vector<Key> keys_;
};

/// These values are stored on disk.
enum class RecordKind : uint8_t { cells = 0, checkpoint = 1 };
enum class LayerGroup : uint8_t { full = 0, window = 1 };

/// Identifies a record. A `cells` record holds the KV cells of consecutive tokens within one page. A
/// checkpoint has no tokens, and holds the visible cells of the sliding-window layers, then the opaque
/// (recurrent) state.
struct RecordHeader {
    RecordKind kind = RecordKind::cells;
    Key parent{};  ///< The prefix hash of the tokens before `begin`.
    size_t begin = 0;
    Tokens tokens;

    [[nodiscard]] size_t end() const { return begin + tokens.size(); }

    /// The lookup key, which also names the file. For cells, it is the prefix hash after their first token.
    [[nodiscard]] Key entry() const;

    bool operator==(const RecordHeader&) const = default;
};

uint64_t record_bytes(const RecordHeader& header, size_t payload_bytes);

/// Throws IoError if the file cannot be written completely.
void write_record(const std::filesystem::path& path, const RecordHeader& header,
                  std::span<const std::span<const std::byte>> payload, Env& env = Env::system());

/// The outcome of reading a record.
enum class ReadStatus : uint8_t {
    ok,
    missing,   ///< The file does not exist.
    damaged,   ///< It was read, and has the wrong size, header or checksum.
    io_error,  ///< It could not be read (EIO, EMFILE, ENOMEM, EACCES, ...), and may well be intact.
};

/// Classifies an exception from reading a record as `missing` or `io_error`, and logs the latter.
ReadStatus classify_read_failure(const std::exception& failure);

/// Reads the record that `header` describes straight into `payload`, whose parts add up to its size. Unless
/// the result is `ok`, the content of `payload` is unspecified.
ReadStatus read_record(const std::filesystem::path& path, const RecordHeader& header,
                       std::span<const std::span<std::byte>> payload, Env& env = Env::system());

/// The bytes that write_record() puts in a file.
std::vector<std::byte> encode_record(const RecordHeader& header,
                                     std::span<const std::span<const std::byte>> payload);

struct RecordView {
    RecordHeader header;
    std::span<const std::byte> payload;
};

/// Returns nothing unless `bytes` are exactly one record of this format, with a valid checksum.
std::optional<RecordView> parse_record(std::span<const std::byte> bytes);

}  // namespace reprise::disk
