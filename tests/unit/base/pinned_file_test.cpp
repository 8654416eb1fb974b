#include "base/os/pinned_file.h"

#include <gtest/gtest.h>

#include <fstream>
#include <vector>

#include "temp_dir.h"

namespace reprise {
namespace {

class PinnedFileTest : public testing::Test {
protected:
    void SetUp() override { std::ofstream(path) << "abc"; }

    TempDir folder;
    std::filesystem::path path = folder.path() / "model";
    std::vector<Key> remembered;
    DigestCache digests{
        .remember = [this](const File::Stamp&, const Key& key) { remembered.push_back(key); }};
};

TEST_F(PinnedFileTest, ADigestIsRememberedOnlyIfNobodyIsWritingTheFile) {
    {
        const std::ofstream writer(path, std::ios::app);
        PinnedFile(path, digests).digest();
    }
    EXPECT_TRUE(remembered.empty());
    const Key digest = PinnedFile(path, digests).digest();
    EXPECT_EQ(remembered, std::vector{digest});
}

TEST_F(PinnedFileTest, NoDigestIsComputedAfterTheFileChanged) {
    PinnedFile file(path, digests);
    std::ofstream(path) << "abd";
    EXPECT_THROW(file.digest(), FileChanged);
    EXPECT_THROW(file.verify(), FileChanged);
    EXPECT_TRUE(remembered.empty());
}

TEST_F(PinnedFileTest, VerifyNoticesARevertedWriteButNotAChmod) {
    PinnedFile file(path);
    file.watch_writes();
    const uint64_t before = file.verify();
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    EXPECT_EQ(file.verify(), before);

    std::ofstream(path) << "abd";
    std::ofstream(path) << "abc";
    EXPECT_NE(file.verify(), before);
}

}  // namespace
}  // namespace reprise
