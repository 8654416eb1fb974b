#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "hub/download/listing.h"

struct evp_md_ctx_st;

namespace reprise::hub {

/// Checks a file against its entry in a listing: by SHA-256 if it has one, or else as git does.
class FileVerifier {
public:
    explicit FileVerifier(const RepositoryListing::Entry& entry);

    void add(std::span<const std::byte> data);

    /// Whether what was added is the file. Call it once.
    [[nodiscard]] bool matches();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
    std::string expected_;
};

}  // namespace reprise::hub
