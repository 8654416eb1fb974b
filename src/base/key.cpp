#include "base/key.h"

#include <openssl/evp.h>

#include <cstdint>

#include "base/error.h"

namespace reprise {

std::string to_hex(std::span<const std::byte> bytes) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string hex;
    for (const std::byte byte : bytes) {
        hex += kDigits[std::to_integer<size_t>(byte) / 16];
        hex += kDigits[std::to_integer<size_t>(byte) % 16];
    }
    return hex;
}

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    if (!context_ || EVP_DigestInit_ex2(context_.get(), EVP_sha256(), nullptr) != 1) {
        throw Error(ErrorKind::internal, "OpenSSL offers no SHA-256: check its configuration (OPENSSL_CONF)");
    }
}

Hasher& Hasher::bytes(std::span<const std::byte> data) {
    EVP_DigestUpdate(context_.get(), data.data(), data.size());
    return *this;
}

Hasher& Hasher::text(std::string_view text) {
    return value(uint64_t{text.size()}).bytes(std::as_bytes(std::span(text)));
}

Key Hasher::finish() {
    Key key{};
    EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(key.data()), nullptr);
    EVP_DigestInit_ex2(context_.get(), nullptr, nullptr);
    return key;
}

}  // namespace reprise
