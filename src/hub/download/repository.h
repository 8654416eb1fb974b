#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "hub/download/http.h"
#include "hub/hub.h"
#include "hub/download/listing.h"
#include "hub/download/settings.h"

namespace reprise::hub {

/// One repository on the hub.
class Remote {
public:
    Remote(const Settings& settings, std::string repository);

    /// The files of its main branch.
    Listing list();

    /// Makes `to` a checked copy of the file `name`. Until then the bytes gather in `to`.incomplete,
    /// where a later call finds them and goes on.
    void download(const Listing& listing, const std::string& name, const std::filesystem::path& to,
                  const Options& options);

private:
    std::string main_commit();
    Listing list_at(std::string_view revision, const std::string& commit);

    std::string endpoint_;
    std::string repository_;
    std::string api_;
    std::string origin_;  ///< What errors call a reply.
    Http http_;
};

}  // namespace reprise::hub
