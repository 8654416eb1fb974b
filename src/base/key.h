#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

struct evp_md_ctx_st;

namespace reprise {

/// A SHA-256 digest.
using Key = std::array<std::byte, 32>;

std::string to_hex(std::span<const std::byte> bytes);

/// An incremental SHA-256. It can be reused after finish().
class Hasher {
public:
    Hasher();

    Hasher& bytes(std::span<const std::byte> data);

    /// Also hashes the length, so that ("ab", "c") and ("a", "bc") differ.
    Hasher& text(std::string_view text);

    template <class T>
        requires std::has_unique_object_representations_v<T>
    Hasher& value(const T& value) {
        return bytes(std::as_bytes(std::span(&value, 1)));
    }

    /// Returns the digest of what was added since the last call, and resets.
    Key finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace reprise
