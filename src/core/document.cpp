#include "core/document.h"

#include <span>

#include "core/key.h"

namespace reprise {
namespace {

template <class Array>
Array start_of(const Key& key) {
    Array start{};
    std::copy_n(key.begin(), start.size(), start.begin());
    return start;
}

}  // namespace

// Stores and remotes hold these hashes, so they must never change.

TenantTag tag_of(std::string_view tenant) {
    return start_of<TenantTag>(Hasher().text("tenant").text(tenant).finish());
}

DocumentName name_of(std::string_view tenant, std::string_view id) {
    return {.tenant = tag_of(tenant),
            .id = start_of<decltype(DocumentName::id)>(Hasher().text(tenant).text(id).finish())};
}

std::string to_hex(const DocumentName& name) {
    return to_hex(std::as_bytes(std::span(&name, 1)));
}

}  // namespace reprise
