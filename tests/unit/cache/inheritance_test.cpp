#include "cache/inheritance.h"

#include <gtest/gtest.h>

#include "marked_state.h"

namespace reprise::cache {
namespace {

TEST(Inheritance, TheNewVersionTakesTheCommonPrefix) {
    const DocumentSpan old = span_of("doc", 10, 14);
    const Invalidation replacement = invalidation_of("doc", {1, 2, 3, 9, 9});
    const InheritedPart part =
        inherited_part(replacement, old, 10, Tokens{1, 2, 3, 4}).value_or(InheritedPart());
    EXPECT_EQ(part.end, 13);
    EXPECT_EQ(part.heir, span_of("doc", 10, 15, 2));
    EXPECT_FALSE(inherited_part(replacement, old, 10, Tokens{2, 2, 3, 4}));
    EXPECT_FALSE(inherited_part(invalidation_of("doc"), old, 10, Tokens{1, 2, 3, 4}));
}

TEST(Inheritance, EqualTokensAfterADifferenceAreNotInherited) {
    const auto end_if = [](bool is_reached) {
        return inherited_part(invalidation_of("doc", {1, 2, 3, 4}), span_of("doc", 10, 14), 12, Tokens{3, 4},
                              [&](const DocumentSpan& /*heir*/) { return is_reached; })
            .transform([](const InheritedPart& part) { return part.end; });
    };
    EXPECT_EQ(end_if(true), 14);
    EXPECT_EQ(end_if(false), std::nullopt);
}

TEST(Inheritance, ATwinTakesTheSpanWhereItIs) {
    Invalidation deletion = invalidation_of("doc");
    deletion.twin = span_of("twin", 0, 0, 7);
    EXPECT_EQ(heir_of(deletion, span_of("doc", 10, 14)), span_of("twin", 10, 14, 7));
}

TEST(Inheritance, OnlyALiveStoredDocumentThatBeginsNoLaterKeepsState) {
    const Invalidation deletion = invalidation_of("doc");
    const DocumentSpan old = span_of("doc", 10, 50);
    DocumentSpan other = span_of("other", 10, 40);
    EXPECT_TRUE(is_kept_for(deletion, old, other));
    EXPECT_FALSE(is_kept_for(deletion, old, old));
    EXPECT_FALSE(is_kept_for(deletion, old, span_of("other", 11, 40)));
    other.is_stored = false;
    EXPECT_FALSE(is_kept_for(deletion, old, other));
}

}  // namespace
}  // namespace reprise::cache
