#include "hub/download/gguf_choice.h"

#include "hub/support.h"

namespace reprise::hub {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> choose(std::set<std::string> files, std::string_view tag = "") {
    return choose_gguf({.name = "a/b", .files = std::move(files)}, tag);
}

TEST(GgufChoice, TakesQ4KMUnlessTold) {
    const std::set<std::string> files{"m-Q2_K.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf", "README.md"};
    EXPECT_THAT(choose(files), ElementsAre("m-Q4_K_M.gguf"));
    EXPECT_THAT(choose(files, "latest"), ElementsAre("m-Q4_K_M.gguf"));
    EXPECT_THAT(choose(files, "Q8_0"), ElementsAre("m-Q8_0.gguf"));
}

TEST(GgufChoice, IgnoresCaseAndTheKindOfSeparator) {
    for (const char* file : {"m-q8_0.gguf", "m.Q8_0.gguf", "m_Q8_0.gguf", "Q8_0/m.gguf", "q8_0.gguf"}) {
        EXPECT_THAT(choose({file, "m-f16.gguf"}, "q8_0"), ElementsAre(file));
    }
}

TEST(GgufChoice, ATagIsNotPartOfALongerOne) {
    const std::set<std::string> files{"m-BF16.gguf", "m-Q4_K_M.gguf", "m-IQ4_XS.gguf"};
    for (const char* tag : {"F16", "Q4_K", "Q4_XS", "a-tag-longer-than-every-name"}) {
        EXPECT_THAT([&] { choose(files, tag); }, fails_with("one of BF16, IQ4_XS, Q4_K_M"));
    }
    EXPECT_THAT(choose(files, "BF16"), ElementsAre("m-BF16.gguf"));
}

TEST(GgufChoice, PrefersThePlainModelButTakesAVariantByName) {
    const std::set<std::string> files{"m-Q4_K_M.gguf", "m-A-Q4_K_M.gguf"};
    EXPECT_THAT(choose(files), ElementsAre("m-Q4_K_M.gguf"));
    EXPECT_THAT(choose(files, "A-Q4_K_M"), ElementsAre("m-A-Q4_K_M.gguf"));
    EXPECT_THAT(choose(files, "m-A-Q4_K_M.gguf"), ElementsAre("m-A-Q4_K_M.gguf"));
}

TEST(GgufChoice, NamesEveryPartOfASplitModelEvenIfOneIsMissing) {
    EXPECT_THAT(choose({"q/m-Q4_K_M-00002-of-00002.gguf", "m-Q8_0.gguf"}),
                ElementsAre("q/m-Q4_K_M-00001-of-00002.gguf", "q/m-Q4_K_M-00002-of-00002.gguf"));
}

TEST(GgufChoice, NeverTakesAProjector) {
    EXPECT_THAT(choose({"mmproj-F16.gguf", "a-long-name-F16.gguf"}, "F16"),
                ElementsAre("a-long-name-F16.gguf"));
    EXPECT_THAT(choose({"m.MMPROJ-Q4_K_M.gguf", "model.safetensors"}), IsEmpty());
}

TEST(GgufChoice, TakesTheProjectorNearestToTheModelInFolderAndThenInPrecision) {
    const std::set<std::string> files{"m-F16.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf",
                                      "big/mmproj-F32.gguf"};
    EXPECT_EQ(choose_projector(files, "m-F16.gguf"), "mmproj-F16.gguf");
    EXPECT_EQ(choose_projector(files, "small/m-Q4_K_M.gguf"), "mmproj-Q8_0.gguf");
    EXPECT_EQ(choose_projector(files, "big/m-Q4_K_M.gguf"), "big/mmproj-F32.gguf");
    EXPECT_EQ(choose_projector({"m.gguf", "other/mmproj.gguf"}, "m.gguf"), std::nullopt);
}

TEST(GgufChoice, FallsBackToQ80AndThenToTheFirstModel) {
    EXPECT_THAT(choose({"m-BF16.gguf", "m-Q8_0.gguf"}), ElementsAre("m-Q8_0.gguf"));
    EXPECT_THAT(choose({"m-Q6_K.gguf", "m-Q5_K_M.gguf"}), ElementsAre("m-Q5_K_M.gguf"));
    EXPECT_THAT([&] { choose({"m-Q8_0.gguf"}, "Q4_K_M"); }, fails_with("one of Q8_0"));
}

TEST(GgufChoice, DoesNotFallBackWhereTheDefaultMayYetBeDownloaded) {
    const ModelSource source{.name = "a/b", .files = {"m-Q8_0.gguf"}, .may_have_more = true};
    EXPECT_THAT([&] { choose_gguf(source, ""); }, fails_with("no Q4_K_M"));
}

TEST(GgufChoice, TakesADraftHeadOrAnImportanceMatrixOnlyByItsPath) {
    for (const char* other :
         {"eagle3-m-Q8_0.gguf", "mtp-m-Q4_K_M.gguf", "dflash-m-Q8_0.gguf", "dspark-m-Q8_0.gguf",
          "MTP/mtp-m-Q8_0.gguf", "imatrix.gguf", "m.imatrix.gguf"}) {
        EXPECT_THAT(choose({other, "n-MXFP4.gguf"}), ElementsAre("n-MXFP4.gguf"));
        EXPECT_THAT([&] { choose({other, "n-MXFP4.gguf"}, "Q8_0"); }, fails_with("one of MXFP4"));
        EXPECT_THAT(choose({other, "model.safetensors"}), IsEmpty());
        EXPECT_THAT(choose({other, "n-MXFP4.gguf"}, other), ElementsAre(other));
    }
    EXPECT_THAT(choose({"m-eagle3-Q8_0.gguf", "n-MXFP4.gguf"}), ElementsAre("n-MXFP4.gguf"));
    EXPECT_THAT(choose({"MTP/m-Q8_0-MTP.gguf", "m-Q5_K_M.gguf"}), ElementsAre("m-Q5_K_M.gguf"));
}

TEST(GgufChoice, TakesAModelWhoseNameOnlyMentionsThose) {
    EXPECT_THAT(choose({"m-MTP-Q4_K_M.gguf", "m-F16.gguf"}), ElementsAre("m-MTP-Q4_K_M.gguf"));
    EXPECT_THAT(choose({"m-imatrix.gguf", "m-imatrix-IQ4_XS.gguf"}), ElementsAre("m-imatrix-IQ4_XS.gguf"));
    EXPECT_THAT(choose({"m-Q4_K_M-imatrix.gguf", "m-f16.gguf"}, "Q4_K_M"),
                ElementsAre("m-Q4_K_M-imatrix.gguf"));
}

}  // namespace
}  // namespace reprise::hub
