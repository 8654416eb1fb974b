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

/// Computes one key after another.
class Hasher {
public:
    Hasher();

    Hasher& bytes(std::span<const std::byte> data);

    /// Adds the length too, so that neighbouring texts cannot run together.
    Hasher& text(std::string_view text);

    template <class T>
        requires std::has_unique_object_representations_v<T>
    Hasher& value(const T& value) {
        return bytes(std::as_bytes(std::span(&value, 1)));
    }

    /// The key of what was added since the last call.
    Key finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace reprise
