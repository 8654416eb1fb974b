#include "app/model_choice.h"

#include <gmock/gmock.h>

#include <fstream>

#include "base/os/machine.h"
#include "temp_dir.h"

namespace reprise::app {
namespace {

using testing::ContainsRegex;

TEST(LastModel, IsTheNewestOneWithItsPathMadeAbsolute) {
    const TempDir store;
    EXPECT_EQ(last_model(store.path()), std::nullopt);

    const ModelChoice repository{.kind = ModelChoice::Kind::repository, .name = "owner/repo:Q8_0"};
    remember_model(store.path(), repository);
    EXPECT_EQ(last_model(store.path()), repository);

    remember_model(store.path(), {.name = "my model.gguf"});
    EXPECT_EQ(last_model(store.path()),
              (ModelChoice{.name = std::filesystem::current_path() / "my model.gguf"}));
}

TEST(LastModel, IsForgottenIfItsFileIsDamaged) {
    const TempDir store;
    std::ofstream(store.path() / "last-model") << "not a model\n";
    EXPECT_EQ(last_model(store.path()), std::nullopt);
}

TEST(SuggestModels, PointsOutTheLargestThatFits) {
    EXPECT_THAT(suggest_models(2048 * kMiB), ContainsRegex("1\\.5B[^\n]*this machine"));
    EXPECT_THAT(suggest_models(7800 * kMiB), ContainsRegex("-4B[^\n]*this machine"));
    EXPECT_THAT(suggest_models(32768 * kMiB), ContainsRegex("-14B[^\n]*this machine"));
}

}  // namespace
}  // namespace reprise::app
