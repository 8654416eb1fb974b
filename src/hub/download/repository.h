#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "hub/download/hub_client.h"
#include "hub/download/listing.h"
#include "hub/download/settings.h"
#include "hub/hub.h"

namespace reprise::hub {

/// One repository on the hub.
class Repository {
public:
    Repository(const HubSettings& settings, std::string repository);

    /// The files of its main branch.
    RepositoryListing list();

    /// The first `size` bytes of the file `name`, unverified.
    std::string head(const RepositoryListing& listing, const std::string& name, size_t size);

    /// Downloads the file `name` to `to`, and verifies it. Until then the bytes are in `to`.incomplete, from
    /// which a later call resumes.
    void download(const RepositoryListing& listing, const std::string& name, const std::filesystem::path& to,
                  const HubOptions& options);

private:
    [[nodiscard]] std::string url_of(const RepositoryListing& listing, const std::string& name) const;
    std::string main_commit();
    RepositoryListing list_at(std::string_view revision, const std::string& commit);

    std::string endpoint_;
    std::string repository_;
    std::string api_;
    std::string origin_;  ///< How error messages refer to the hub's reply.
    HubClient http_;
};

}  // namespace reprise::hub
