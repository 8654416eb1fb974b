#include "hub/convert/safetensors.h"

#include <fmt/format.h>

#include <random>

#include "hub/support.h"
#include "temp_dir.h"

namespace reprise::hub {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;

constexpr std::string_view kHeader = R"({"__metadata__": {"format": "pt"},
    "half": {"dtype": "F16", "shape": [1, 2], "data_offsets": [0, 4]},
    "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [4, 8]},
    "single": {"dtype": "F32", "shape": [1], "data_offsets": [8, 12]}})";
constexpr std::string_view kData = "\x00\x3C\x00\xC0\x80\x3F\x40\x40\x00\x00\x00\x3F"sv;

class SafetensorsTest : public testing::Test {
protected:
    StoredTensors read(std::string_view bytes) {
        write_file(folder_.path() / "file", bytes);
        return read_safetensors(folder_.path() / "file");
    }

    StoredTensors read_one(std::string_view type, std::string_view shape, std::string_view offsets) {
        const std::string header = fmt::format(
            R"({{"t": {{"dtype": "{}", "shape": {}, "data_offsets": {}}}}})", type, shape, offsets);
        return read(safetensors(header, kData));
    }

private:
    TempDir folder_;
};

TEST_F(SafetensorsTest, ReadsEachTypeAsFloats) {
    const StoredTensors tensors = read(safetensors(kHeader, kData));
    EXPECT_THAT(tensors.at("half").shape, ElementsAre(1, 2));
    EXPECT_THAT(tensors.at("half").read(0, 2), ElementsAre(1, -2));
    EXPECT_THAT(tensors.at("brain").read(1, 1), ElementsAre(3));
    EXPECT_THAT(tensors.at("single").read(0, 1), ElementsAre(0.5));
}

TEST_F(SafetensorsTest, RefusesAFileCutAnywhere) {
    const std::string whole = safetensors(kHeader, kData);
    for (size_t length = 0; length < whole.size(); ++length) {
        EXPECT_THAT([&] { read(whole.substr(0, length)); }, fails_with("cut short")) << length;
    }
}

TEST_F(SafetensorsTest, RefusesAHeaderThatDoesNotDescribeTheData) {
    EXPECT_EQ(read_one("F32", "[3]", "[0, 12]").size(), 1);
    EXPECT_THAT([&] { read_one("I32", "[3]", "[0, 12]"); }, fails_with(R"(t.dtype is "I32")"));
    EXPECT_THAT([&] { read_one("F32", "[4]", "[0, 12]"); }, fails_with("16 bytes"));
    EXPECT_THAT([&] { read_one("F32", "[-3]", "[0, 12]"); }, fails_with("t.shape[0] is -3"));
    EXPECT_THAT([&] { read_one("F32", "[2]", "[4, 12]"); }, fails_with("gap"));
    EXPECT_THAT([&] { read_one("F32", "[3]", "[12]"); }, fails_with("t.data_offsets"));
    // Four times this is 12 again, in 64 bits.
    EXPECT_THAT([&] { read_one("F32", "[4611686018427387907]", "[0, 12]"); }, fails_with("smaller"));
}

TEST_F(SafetensorsTest, SurvivesDeepNesting) {
    const std::string nest = std::string(200'000, '[') + std::string(200'000, ']');
    EXPECT_THAT([&] { read_one("F32", nest, "[0, 12]"); }, fails_with("a whole number"));
}

TEST_F(SafetensorsTest, AnyDamageIsRefusedOrLeavesTensorsInsideTheFile) {
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
        std::string bytes = safetensors(kHeader, kData);
        bytes[random() % bytes.size()] = "0129[]{},\"-\xFF"[random() % 12];
        try {
            for (const auto& [name, tensor] : read(bytes))
                ASSERT_LE(tensor.offset + tensor.bytes, bytes.size());
        } catch (const Error& error) {
            ASSERT_THAT(error.what(), testing::HasSubstr("/file"));
        }
    }
}

}  // namespace
}  // namespace reprise::hub
