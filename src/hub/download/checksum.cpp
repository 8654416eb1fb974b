#include "hub/download/checksum.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

#include "base/error.h"
#include "base/key.h"

namespace reprise::hub {

FileVerifier::FileVerifier(const RepositoryListing::Entry& entry)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free), expected_(entry.id()) {
    const bool is_in_git = entry.sha256.empty();
    if (!context_ ||
        EVP_DigestInit_ex2(context_.get(), is_in_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
        throw Error(ErrorKind::internal,
                    "OpenSSL cannot check downloads: check its configuration (OPENSSL_CONF)");
    }
    if (is_in_git) {
        const std::string header = fmt::format("blob {}{}", entry.bytes, '\0');
        add(std::as_bytes(std::span(header)));
    }
}

void FileVerifier::add(std::span<const std::byte> data) {
    EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

bool FileVerifier::matches() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    return to_hex(std::as_bytes(std::span(digest).first(size))) == expected_;
}

}  // namespace reprise::hub
