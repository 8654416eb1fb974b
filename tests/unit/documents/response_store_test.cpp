#include "documents/response_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "base/os/env_wrapper.h"
#include "documents/document_db.h"
#include "documents/document_store.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

class AheadEnv : public EnvWrapper {
public:
    std::chrono::system_clock::time_point wall_time() override { return EnvWrapper::wall_time() + ahead; }

    std::chrono::days ahead{0};
};

/// A response whose one output item takes about `bytes`, and which continues `previous`.
StoredResponse response_of(const std::string& id, size_t bytes = 1, const StoredResponse& previous = {}) {
    StoredResponse response{.id = id, .json = "{}", .input = previous.input};
    response.input.append_range(previous.output);
    response.output.push_back({.id = "msg_" + id, .json = id + std::string(bytes, '.')});
    return response;
}

class ResponseStoreTest : public testing::Test {
protected:
    static constexpr size_t kRoom = 100'000;

    TempDir folder;
    AheadEnv env;
    DocumentDb db{folder.path()};
    ResponseStore store{folder.path(), db, kRoom, env};
};

TEST_F(ResponseStoreTest, MakesRoomFromTheOldestResponsesOfTheSameTenant) {
    store.put("other", response_of("kept", kRoom / 2), 0);
    for (const char* id : {"a", "b", "c", "d"}) store.put("default", response_of(id, kRoom * 2 / 5), 0);
    EXPECT_FALSE(store.find("default", "b"));
    EXPECT_TRUE(store.find("default", "c"));
    EXPECT_TRUE(store.find("default", "d"));
    EXPECT_TRUE(store.find("other", "kept"));
}

TEST_F(ResponseStoreTest, CountsTheItemsOfAConversationOnceAndKeepsThemForItsLastResponse) {
    StoredResponse last = response_of("0", kRoom / 2);
    store.put("default", last, 0);
    for (int turn = 1; turn <= 10; ++turn) {
        last = response_of(std::to_string(turn), 1, last);
        store.put("default", last, 0);
    }
    EXPECT_TRUE(store.remove("default", "0"));
    EXPECT_EQ(store.find("default", "10").value_or(StoredResponse()).input.size(), 10);
}

TEST_F(ResponseStoreTest, RemovesResponsesAfterThirtyDays) {
    store.put("other", response_of("old"), 0);
    env.ahead = std::chrono::days(29);
    store.put("default", response_of("newer"), 0);
    EXPECT_TRUE(store.find("other", "old"));
    env.ahead = std::chrono::days(31);
    store.put("default", response_of("newest"), 0);
    EXPECT_FALSE(store.find("other", "old"));
    EXPECT_TRUE(store.find("default", "newer"));
}

TEST_F(ResponseStoreTest, StoresNothingAboutADocumentThatWasDeletedDuringTheAnswer) {
    DocumentStore documents(folder.path());
    for (const char* id : {"kept", "deleted"}) documents.put("default", id, id);
    const int64_t checkpoint = store.checkpoint();
    StoredResponse of_kept = response_of("a");
    StoredResponse of_deleted = response_of("b");
    store.add_source(of_kept.sources, "default", "kept");
    store.add_source(of_deleted.sources, "default", "deleted");
    documents.remove("default", "deleted");
    EXPECT_TRUE(store.put("default", of_kept, checkpoint));
    EXPECT_FALSE(store.put("default", of_deleted, checkpoint));
    EXPECT_FALSE(store.find("default", "b"));
}

TEST_F(ResponseStoreTest, StartsAgainIfItsFileIsDamaged) {
    std::ofstream(folder.path() / "responses.db") << std::string(8192, 'x');
    EXPECT_TRUE(store.put("default", response_of("a"), 0));
    EXPECT_TRUE(store.find("default", "a"));
}

}  // namespace
}  // namespace reprise::documents
