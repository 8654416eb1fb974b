#include "hub/download/repository_cache.h"

#include <fmt/format.h>

#include <atomic>
#include <thread>

#include "hub/download/hub_client.h"
#include "hub/download/listing.h"
#include "hub/download/shared_file.h"
#include "hub/support.h"
#include "temp_dir.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

// Both are the checksums of "hello\n", from `git hash-object` and `sha256sum`.
constexpr auto kGitId = "ce013625030ba8dba906f756967f9e9ca394464a";
constexpr auto kSha256 = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";

RepositoryListing listing_of(const std::string& name, char commit = 'a') {
    RepositoryListing listing{.commit = std::string(40, commit)};
    listing.add_page(JsonField::parse(
        fmt::format(R"([{{"type": "file", "path": {}, "size": 6, "oid": "{}"}}])", quote(name), kGitId),
        "page"));
    return listing;
}

void write_hello(const fs::path& blob) {
    write_file(blob, "hello\n");
}

TEST(RepositoryListing, DropsNamesThatCouldLeaveTheSnapshot) {
    for (const char* name :
         {"../m.gguf", "/m.gguf", "a/../../m.gguf", "a//m", "./m", "a\\m", "m\n", "a/", ""}) {
        EXPECT_TRUE(listing_of(name).files.empty()) << name;
    }
    EXPECT_EQ(listing_of("a b/m..gguf").files.size(), 1);
}

TEST(RepositoryListing, FindsTheNextPageAmongOtherLinks) {
    EXPECT_EQ(next_link(R"(<first>; rel="prev", <second?a=b>; rel="next", <third>; rel="last")"),
              "second?a=b");
    EXPECT_EQ(next_link(R"(<first>; rel="prev")"), "");
}

TEST(FileVerifier, TellsAFileFromAnotherOfItsLength) {
    for (const char* sha256 : {"", kSha256}) {
        for (const std::string_view content : {"hello\n", "jello\n"}) {
            FileVerifier verifier({.bytes = 6, .git_id = kGitId, .sha256 = sha256});
            verifier.add(std::as_bytes(std::span(content)));
            EXPECT_EQ(verifier.matches(), content == "hello\n");
        }
    }
}

class RepositoryCacheTest : public testing::Test {
protected:
    TempDir root;
    RepositoryCache cache{root.path(), "owner/repo"};
    RepositoryListing listing = listing_of("sub/m.gguf");
    fs::path file = cache.snapshot(listing.commit) / "sub/m.gguf";
};

TEST_F(RepositoryCacheTest, RefusesWhatIsNotARepositorysName) {
    for (const char* name : {"", "a", "a/", "/b", "a/b/c", "../b", "a/..", "a--b/c", "a/b?c"}) {
        EXPECT_THAT([&] { return RepositoryCache(root.path(), name); }, fails_with("OWNER/REPO")) << name;
    }
}

TEST_F(RepositoryCacheTest, LinksASnapshotsFileToItsBlob) {
    EXPECT_FALSE(cache.link(listing, "sub/m.gguf"));
    cache.add(listing, "sub/m.gguf", write_hello);
    EXPECT_TRUE(cache.link(listing, "sub/m.gguf"));
    EXPECT_EQ(file, root.path() / "models--owner--repo/snapshots" / listing.commit / "sub/m.gguf");
    EXPECT_EQ(fs::read_symlink(file), fs::path("../../../blobs") / kGitId);
}

TEST_F(RepositoryCacheTest, ALaterCommitReusesAnUnchangedBlob) {
    cache.add(listing, "sub/m.gguf", write_hello);
    const RepositoryListing later = listing_of("renamed.gguf", 'b');
    EXPECT_TRUE(cache.link(later, "renamed.gguf"));
    EXPECT_EQ(read_text(cache.snapshot(later.commit) / "renamed.gguf"), "hello\n");
}

TEST_F(RepositoryCacheTest, ACutBlobIsFetchedAgain) {
    cache.add(listing, "sub/m.gguf", write_hello);
    fs::resize_file(file, 3);
    EXPECT_FALSE(cache.link(listing, "sub/m.gguf"));
    cache.add(listing, "sub/m.gguf", write_hello);
    EXPECT_EQ(read_text(file), "hello\n");
}

TEST_F(RepositoryCacheTest, AnIdThatIsNoChecksumNeverBecomesAPath) {
    listing.files.begin()->second.git_id = "../../outside";
    EXPECT_THAT([&] { cache.add(listing, "sub/m.gguf", write_hello); }, fails_with("no checksum"));
    EXPECT_TRUE(fs::is_empty(root.path()));
}

TEST_F(RepositoryCacheTest, OfSeveralWhoWantAFileOneFetchesIt) {
    std::atomic<int> fetches = 0;
    const auto slowly = [&](const fs::path& blob) {
        ++fetches;
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        write_hello(blob);
    };
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads)
        thread = std::jthread([&] { cache.add(listing, "sub/m.gguf", slowly); });
    threads.clear();
    EXPECT_EQ(fetches, 1);
}

TEST_F(RepositoryCacheTest, KeepsTheListingAndIgnoresADamagedOne) {
    EXPECT_EQ(cache.main_commit(), std::nullopt);
    listing.files["large \"one\""] = {.bytes = 6, .git_id = kGitId, .sha256 = kSha256, .xet_hash = "x"};
    cache.set_main(listing);
    EXPECT_EQ(cache.main_commit(), listing.commit);
    EXPECT_EQ(cache.listing(listing.commit).value().to_cached(), listing.to_cached());
    fs::resize_file(root.path() / "models--owner--repo/trees" / (listing.commit + ".json"), 20);
    EXPECT_FALSE(cache.listing(listing.commit).has_value());
}

}  // namespace
}  // namespace reprise::hub
