#include "cli/flags/api_keys.h"

#include <fmt/format.h>

#include <fstream>
#include <optional>
#include <string>

#include "refusal.h"
#include "temp_dir.h"

namespace reprise::cli {
namespace {

server::ApiKeys keys_in_file(const std::string& bytes) {
    const TempDir folder;
    std::ofstream(folder.path() / "keys") << bytes;
    server::ApiKeys keys;
    add_key_file(keys, folder.path() / "keys");
    return keys;
}

server::ApiKeys keys_in_list(std::string_view list) {
    server::ApiKeys keys;
    add_key_list(keys, list);
    return keys;
}

std::optional<std::string> tenant_for(const server::ApiKeys& keys, const std::string& key) {
    return keys.tenant_of({.headers = {{"x-api-key", key}}});
}

TEST(KeyFile, IsReadHoweverItWasSaved) {
    const std::string text = "# support\r\nsk-7f3a9c\rsk-41d0be team";
    std::string utf16 = "\xFF\xFE";
    for (const char letter : text) utf16 += {letter, '\0'};
    for (const std::string& bytes : {text, "\uFEFF" + text, utf16}) {
        const server::ApiKeys keys = keys_in_file(bytes);
        EXPECT_TRUE(tenant_for(keys, "sk-7f3a9c"));
        EXPECT_EQ(tenant_for(keys, "sk-41d0be"), "team");
        EXPECT_FALSE(tenant_for(keys, "\uFEFF#"));
    }
    EXPECT_TRUE(tenant_for(keys_in_file("\uFEFFsk-7f3a9c"), "sk-7f3a9c"));
}

TEST(KeyFile, TakesOneWordOfAnyUsualKindForAKey) {
    for (const char* key :
         {"secret", "k", "sk-proj-a_B", "dGhlIGtleQ==", "//8Kq+Zx/A0=", "-Zx_9", "p@ss#w0rd!", "pässwort",
          "123456:ABC-def", "550e8400-e29b-41d4-a716-446655440000", "eyJh.eyJz.SflK"})
        EXPECT_TRUE(tenant_for(keys_in_file(key), key)) << key;
}

TEST(KeyFile, TakesAKeyAndThenAName) {
    for (const std::string key : {"sk-a", "9f8e7d6c5b4a", "my-secret-key", "QwErTyUiOpAsDfGhJkLzXcVb"}) {
        for (const std::string name : {"default", "team-2024", "k8s", "alice@example.com", "équipe"})
            EXPECT_EQ(tenant_for(keys_in_file(fmt::format("{}  {} # New", key, name)), key), name);
    }
}

TEST(KeyFile, TakesAnyKeyAndNameThatTheLineTellsApart) {
    EXPECT_EQ(tenant_for(keys_in_file("open:sesame tenant=sk-team"), "open:sesame"), "sk-team");
}

TEST(KeyFile, RefusesALineThatCouldBeMeantAnotherWayByItsNumberAlone) {
    for (const std::string line : {"alice sk-zq1",
                                   "Bearer sk-zq1",
                                   "export KEY=sk-zq1",
                                   "KEY=sk-zq1",
                                   "KEY=",
                                   "KEY = sk-zq1",
                                   "API_KEY zq",
                                   "alice: sk-zq1",
                                   "alice:sk-zq1",
                                   "alice zq",
                                   "user1 zqpassword",
                                   "alice zq1a2b3c",
                                   "a@example.com zq",
                                   "sk-zq1 sk-zq2",
                                   "sk-zq1,sk-zq2",
                                   "sk-zq1, alice",
                                   "sk-zq1 ;",
                                   "sk-zq1;alice",
                                   "API_KEY",
                                   "<key>",
                                   "null",
                                   "\"sk-zq1\"",
                                   "“sk-zq1”",
                                   "- sk-zq1",
                                   "// zq",
                                   ";zq",
                                   "[keys]",
                                   "keys:",
                                   "---",
                                   "$API_KEY",
                                   "\uFEFF# zq",
                                   "sk-zq1\u00A0team",
                                   "sk-zq1\u200B",
                                   "sk-first other"}) {
        const auto read = [&] { keys_in_file("# Keys\nsk-first team\n\n" + line); };
        EXPECT_THAT(read, is_refused("line 4 ")) << line;
        EXPECT_THAT(read, testing::Not(is_refused("zq"))) << line;
    }
}

TEST(KeyFile, RefusesANameOnTheLineAboveItsKey) {
    EXPECT_THAT([] { keys_in_file("alice\nsk-zq1\n"); }, is_refused("line 2 "));
    EXPECT_EQ(tenant_for(keys_in_file("# alice\nsk-zq1 alice\nfirst\nsecond\n"), "sk-zq1"), "alice");
}

TEST(KeyList, LeavesOutTheWhiteSpaceAroundEachKey) {
    const server::ApiKeys keys = keys_in_list("sk-a, open sesame\r\n");
    EXPECT_TRUE(tenant_for(keys, "sk-a"));
    EXPECT_TRUE(tenant_for(keys, "open sesame"));
    EXPECT_FALSE(tenant_for(keys, "open"));
}

TEST(KeyList, RefusesWhatIsNotTheKeyItself) {
    for (const std::string key :
         {"", " ", "\"sk-zq,1\"", "${KEY}", "Bearer sk-zq1", "sk-zq1\nsk-zq2", "\uFEFFsk-zq1"}) {
        const auto read = [&] { keys_in_list("sk-a," + key); };
        EXPECT_THAT(read, is_refused("key 2 ")) << key;
        EXPECT_THAT(read, testing::Not(is_refused("zq"))) << key;
    }
    const TempDir folder;
    std::ofstream(folder.path() / "keys") << "sk-a";
    EXPECT_THAT([&] { keys_in_list((folder.path() / "keys").string()); }, is_refused("--api-key-file"));
}

}  // namespace
}  // namespace reprise::cli
