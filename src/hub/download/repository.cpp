#include "hub/download/repository.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "base/error.h"
#include "base/http_client.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "hub/download/listing.h"
#include "hub/download/shared_file.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxPages = 1000;

void add_file(FileVerifier& verifier, const fs::path& path) {
    File file = File::open(path);
    std::vector<std::byte> buffer(kMiB);
    while (const size_t count = file.read(buffer)) verifier.add(std::span(buffer).first(count));
}

}  // namespace

Repository::Repository(const HubSettings& settings, std::string repository)
    : endpoint_(settings.endpoint),
      repository_(std::move(repository)),
      api_(fmt::format("{}/api/models/{}", endpoint_, repository_)),
      origin_("the hub's reply about " + repository_),
      http_(settings) {}

RepositoryListing Repository::list() {
    const std::string commit = main_commit();
    try {
        // Listing by commit keeps the listing and the files consistent if the branch moves meanwhile.
        return list_at(commit, commit);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::not_found) throw;
    }
    // Some mirrors list only branches.
    RepositoryListing listing = list_at("main", commit);
    if (main_commit() != commit)
        throw Error(ErrorKind::unavailable,
                    fmt::format("{} changed while it was listed: run again", repository_));
    return listing;
}

std::string Repository::main_commit() {
    const JsonField commit =
        JsonField::parse(http_.get(api_ + "/revision/main", repository_).body, origin_)["sha"];
    if (!is_commit(commit.text())) commit.fail_invalid("a commit's hash");
    return commit.text();
}

RepositoryListing Repository::list_at(std::string_view revision, const std::string& commit) {
    RepositoryListing listing{.commit = commit};
    std::string url = fmt::format("{}/tree/{}?recursive=true", api_, revision);
    for (int pages = 0; !url.empty(); ++pages) {
        if (pages == kMaxPages) {
            throw Error(ErrorKind::unavailable, fmt::format("{} has no end: check HF_ENDPOINT", origin_));
        }
        const HubClient::Page page = http_.get(url, repository_);
        listing.add_page(JsonField::parse(page.body, origin_));
        url = page.next.starts_with('/') ? endpoint_ + page.next : page.next;
    }
    return listing;
}

std::string Repository::url_of(const RepositoryListing& listing, const std::string& name) const {
    return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, listing.commit,
                       url_encode(name, "-_./"));
}

std::string Repository::head(const RepositoryListing& listing, const std::string& name, size_t size) {
    if (listing.files.at(name).bytes == 0) return "";  // No range of it can be satisfied.
    return http_.get_head(url_of(listing, name), fmt::format("{} of {}", name, repository_), size);
}

void Repository::download(const RepositoryListing& listing, const std::string& name, const fs::path& to,
                          const HubOptions& options) {
    const RepositoryListing::Entry& entry = listing.files.at(name);
    const std::string url = url_of(listing, name);
    const std::string subject = fmt::format("{} of {}", name, repository_);
    const std::string activity = "Downloading " + name;
    const fs::path incomplete = to.string() + ".incomplete";
    SharedFile file(incomplete);

    const auto discard = [&](std::string_view reason) {
        fs::remove(incomplete);
        throw Error(ErrorKind::unavailable, fmt::format("cannot download {}: {}; run again, and if it recurs "
                                                        "check any proxy or mirror",
                                                        subject, reason));
    };
    const auto complete = [&] {
        FileVerifier verifier(entry);
        add_file(verifier, incomplete);
        uint64_t done = file.size();
        const HubClient::Sink keep = [&](std::string_view bytes) {
            done += bytes.size();
            if (done > entry.bytes) discard("it is longer than the hub says");
            file.append(std::as_bytes(std::span(bytes)));
            verifier.add(std::as_bytes(std::span(bytes)));
            if (options.on_progress) options.on_progress({activity, done, entry.bytes});
        };
        if (done < entry.bytes) http_.download(url, subject, done, keep);
        return verifier.matches();
    };

    // If a resumed download fails its checksum, the earlier part may be at fault, so try once more from the
    // start.
    if (file.size() == 0 || !complete()) {
        file.clear();
        if (!complete()) discard("its checksum is wrong");
    }
    file.publish(to);
}

}  // namespace reprise::hub
