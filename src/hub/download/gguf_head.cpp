#include "hub/download/gguf_head.h"

#include <gguf.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace reprise::hub {
namespace {

/// The size of a value by its gguf_type. Zero for a string and an array.
constexpr std::array<uint8_t, 13> kGgufValueBytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

/// Reads GGUF's little-endian fields. After a field that is cut short or unknown, all are empty or zero.
class HeadReader {
public:
    explicit HeadReader(std::string_view bytes) : rest_(bytes) {}

    [[nodiscard]] bool is_at_end() const { return rest_.empty(); }

    std::string_view bytes(uint64_t count) {
        if (count > rest_.size()) return rest_ = "";
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    template <class Number>
    Number number() {
        Number value = 0;
        const std::string_view field = bytes(sizeof value);
        std::memcpy(&value, field.data(), field.size());
        return value;
    }

    std::string_view text() { return bytes(number<uint64_t>()); }

    void skip_value(uint32_t type) {
        uint64_t count = 1;
        if (type == GGUF_TYPE_ARRAY) {
            type = number<uint32_t>();
            count = number<uint64_t>();
        }
        if (type >= kGgufValueBytes.size() || type == GGUF_TYPE_ARRAY) rest_ = "";
        for (; count > 0 && !is_at_end(); --count)
            bytes(type == GGUF_TYPE_STRING ? number<uint64_t>() : kGgufValueBytes.at(type));
    }

private:
    std::string_view rest_;
};

}  // namespace

std::optional<std::string> architecture_in(std::string_view head) {
    HeadReader reader(head);
    if (reader.bytes(4) != GGUF_MAGIC) return std::nullopt;
    if (const auto version = reader.number<uint32_t>(); version < 2 || version > GGUF_VERSION)
        return std::nullopt;
    reader.bytes(sizeof(uint64_t));  // The number of tensors.
    for (auto keys = reader.number<uint64_t>(); keys > 0 && !reader.is_at_end(); --keys) {
        const std::string_view key = reader.text();
        const auto type = reader.number<uint32_t>();
        if (key == "general.architecture" && type == GGUF_TYPE_STRING) {
            const std::string_view name = reader.text();
            return name.empty() ? std::nullopt : std::optional<std::string>(name);
        }
        reader.skip_value(type);
    }
    return std::nullopt;
}

}  // namespace reprise::hub
