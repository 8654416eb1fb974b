#include "base/base64.h"

#include <openssl/evp.h>

#include <limits>

namespace reprise::base64 {
namespace {

unsigned char* bytes_of(std::string& text) {
    return reinterpret_cast<unsigned char*>(text.data());
}

}  // namespace

std::string encode(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '\0');
    EVP_EncodeBlock(bytes_of(text), reinterpret_cast<const unsigned char*>(bytes.data()),
                    static_cast<int>(bytes.size()));
    return text;
}

std::optional<std::string> decode(std::string_view text) {
    std::string digits(text);
    std::erase_if(digits, [](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); });
    digits.erase(digits.find_last_not_of('=') + 1);
    if (digits.size() % 4 == 1 || digits.contains('=') || digits.size() > std::numeric_limits<int>::max() / 2)
        return std::nullopt;

    const size_t size = digits.size() * 3 / 4;
    digits.resize((digits.size() + 3) / 4 * 4, 'A');
    std::string bytes(digits.size() / 4 * 3, '\0');
    const int written = EVP_DecodeBlock(bytes_of(bytes), bytes_of(digits), static_cast<int>(digits.size()));
    if (written != std::ssize(bytes)) return std::nullopt;
    bytes.resize(size);
    return bytes;
}

}  // namespace reprise::base64
