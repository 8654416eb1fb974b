#include "app/slot_images.h"

#include <gtest/gtest.h>

namespace reprise::app {
namespace {

/// Two tiles of two rows, with the text token 7 before each and 8 after them.
model::ImageRef two_tiles(Token id) {
    return std::make_shared<model::Image>(
        model::Image{.tokens = {7, id, id - 1, 7, id - 2, id - 3, 8},
                     .tiles = {{.begin = 1, .size = 2}, {.begin = 4, .size = 2}}});
}

SlotFile slot_of(Tokens tokens, size_t prompt_length) {
    return {.snapshot = {.tokens = std::move(tokens)}, .prompt_length = prompt_length, .has_state = false};
}

TEST(SlotImages, ImagesThatWereTiledOtherwiseGetTheirPresentTiles) {
    // The first image had three tiles, and the second had one of three rows.
    SlotFile file =
        slot_of({1, 7, -10, -11, 7, -12, -13, 7, -14, -15, 8, 2, 3, 7, -20, -21, -20, 8, 4, 5}, 19);
    file.snapshot.documents = {{.begin = 11, .end = 13}};

    retile_images(file, std::vector{two_tiles(-10), two_tiles(-20)});

    EXPECT_EQ(file.snapshot.tokens,
              (Tokens{1, 7, -10, -11, 7, -12, -13, 8, 2, 3, 7, -20, -21, 7, -22, -23, 8, 4, 5}));
    EXPECT_EQ(file.prompt_length, 18);
    EXPECT_EQ(file.snapshot.documents[0].begin, 8);
    EXPECT_EQ(file.snapshot.documents[0].end, 10);
}

TEST(SlotImages, ASlotThatEndsBetweenTwoTilesStaysAsItIs) {
    const Tokens tokens{1, 7, -10, -11, 7};
    SlotFile file = slot_of(tokens, 5);

    retile_images(file, std::vector{two_tiles(-10)});

    EXPECT_EQ(file.snapshot.tokens, tokens);
}

}  // namespace
}  // namespace reprise::app
