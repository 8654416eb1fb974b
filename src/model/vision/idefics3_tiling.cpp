#include "model/vision/idefics3_tiling.h"

#include <fmt/format.h>
#include <gguf.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

namespace reprise::model {
namespace {

constexpr size_t kMaxTiledEdge = 4096;

size_t tiles_along(size_t pixels, size_t side) {
    return (pixels + side - 1) / side;
}

/// `size` with `edge` for its longer side. The division is in floating point, since transformers' rounding
/// decides the grid.
PixelSize with_longest_edge(PixelSize size, size_t edge) {
    const double aspect = static_cast<double>(size.width) / static_cast<double>(size.height);
    const auto longest = static_cast<double>(edge);
    if (size.width >= size.height) return {edge, static_cast<size_t>(longest / aspect)};
    return {static_cast<size_t>(longest * aspect), edge};
}

/// Copies a square of `side` pixels, from `left` and `top` in `from` to the top left corner of `to`.
void copy_square(const Pixels& from, size_t left, size_t top, size_t side, Pixels& to) {
    for (size_t y = 0; y < side; ++y) {
        std::copy_n(&from.rgb[((top + y) * from.size.width + left) * Pixels::kChannels],
                    side * Pixels::kChannels, &to.rgb[y * to.size.width * Pixels::kChannels]);
    }
}

}  // namespace

std::optional<Idefics3Tiling> Idefics3Tiling::read(const std::filesystem::path& projector,
                                                   size_t max_tokens) {
    const std::unique_ptr<gguf_context, void (*)(gguf_context*)> file(
        gguf_init_from_file(projector.c_str(), {.no_alloc = true, .ctx = nullptr}), gguf_free);
    if (!file) return std::nullopt;
    const auto find = [&](const char* key, gguf_type type) {
        const int64_t index = gguf_find_key(file.get(), key);
        return index >= 0 && gguf_get_kv_type(file.get(), index) == type ? std::optional(index)
                                                                         : std::nullopt;
    };
    const auto number = [&](const char* key) -> size_t {
        const std::optional<int64_t> index = find(key, GGUF_TYPE_UINT32);
        return index ? gguf_get_val_u32(file.get(), *index) : 0;
    };
    const std::optional<int64_t> type = find("clip.projector_type", GGUF_TYPE_STRING);
    if (!type || std::string_view(gguf_get_val_str(file.get(), *type)) != "idefics3") return std::nullopt;

    Idefics3Tiling tiling;
    tiling.side_ = number("clip.vision.image_size");
    tiling.longest_edge_ = number("clip.vision.preproc_image_size");
    tiling.max_tokens_ = max_tokens;
    const size_t pixels_per_row =
        number("clip.vision.patch_size") * number("clip.vision.projector.scale_factor");
    if (pixels_per_row == 0 || pixels_per_row > tiling.side_ || tiling.longest_edge_ == 0 ||
        std::max(tiling.side_, tiling.longest_edge_) > kMaxTiledEdge)
        return std::nullopt;
    tiling.rows_per_tile_ = (tiling.side_ / pixels_per_row) * (tiling.side_ / pixels_per_row);
    return tiling;
}

std::vector<std::string> Idefics3Tiling::captions(PixelSize image) const {
    const Layout layout = layout_of(image);
    const size_t parts = layout.rows * layout.columns > 1 ? layout.rows * layout.columns : 0;
    std::vector<std::string> captions;
    captions.reserve(parts + 2);
    for (size_t part = 0; part < parts; ++part) {
        const size_t row = part / layout.columns;
        const size_t column = part % layout.columns;
        captions.push_back(fmt::format("{}{}<row_{}_col_{}>", row > 0 && column == 0 ? "\n" : "", kBorder,
                                       row + 1, column + 1));
    }
    captions.push_back(fmt::format("{}{}<global-img>", parts > 0 ? "\n\n" : "", kBorder));
    captions.emplace_back(kBorder);
    return captions;
}

std::vector<Pixels> Idefics3Tiling::tiles(Pixels image) const {
    const auto [scaled, columns, rows] = layout_of(image.size);
    Pixels grid = resized(resized(std::move(image), scaled), {columns * side_, rows * side_});
    std::vector<Pixels> tiles(rows * columns > 1 ? rows * columns : 0, Pixels{.size = {side_, side_}});
    for (size_t i = 0; i < tiles.size(); ++i)
        copy_square(grid, i % columns * side_, i / columns * side_, side_, tiles[i]);
    tiles.push_back(resized(std::move(grid), {side_, side_}));
    return tiles;
}

Pixels Idefics3Tiling::strip_with(const Pixels& tile) const {
    Pixels strip{.size = {tiles_along(longest_edge_, side_) * side_, side_}};
    copy_square(tile, 0, 0, side_, strip);
    return strip;
}

Idefics3Tiling::Layout Idefics3Tiling::layout_of(PixelSize image) const {
    Layout layout = layout_within(image, longest_edge_);
    for (size_t along = tiles_along(longest_edge_, side_);
         max_tokens_ > 0 && along > 1 && (layout.rows * layout.columns + 1) * rows_per_tile_ > max_tokens_;)
        layout = layout_within(image, --along * side_);
    return layout;
}

Idefics3Tiling::Layout Idefics3Tiling::layout_within(PixelSize image, size_t longest_edge) const {
    PixelSize scaled = with_longest_edge(image, longest_edge);
    size_t& shorter = image.width >= image.height ? scaled.height : scaled.width;
    shorter = std::max(shorter + shorter % 2, 1UZ);
    const size_t whole_tiles = tiles_along(std::max(scaled.width, scaled.height), side_) * side_;
    const auto [width, height] = with_longest_edge(scaled, whole_tiles);
    return {.scaled = scaled,
            .columns = std::max(tiles_along(width, side_), 1UZ),
            .rows = std::max(tiles_along(height, side_), 1UZ)};
}

}  // namespace reprise::model
