#include "model/vision/projector.h"

#include <fmt/format.h>
#include <mtmd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "base/os/pinned_file.h"
#include "executor/executor.h"
#include "model/llama/api_changes.h"
#include "model/llama/assumptions.h"
#include "model/llama/backend.h"
#include "model/model.h"
#include "model/vision/idefics3_tiling.h"
#include "model/vision/image_file.h"
#include "model/vision/pixels.h"

namespace reprise::model {
namespace {

/// An image after mtmd's preprocessing: alternating chunks of text tokens and of pixels.
class Chunks {
public:
    Chunks() = default;

    Chunks(mtmd_context* context, const mtmd_bitmap* bitmap) : chunks_(mtmd_input_chunks_init()) {
        // Pass only the media marker, as we tokenize the text around it ourselves.
        const mtmd_input_text text = media_marker_text();
        if (mtmd_tokenize(context, chunks_.get(), &text, &bitmap, 1) != 0)
            throw Error(ErrorKind::invalid, "the projector cannot prepare an image of this shape: resize it");
    }

    [[nodiscard]] std::vector<const mtmd_input_chunk*> all() const {
        std::vector<const mtmd_input_chunk*> all(mtmd_input_chunks_size(chunks_.get()));
        for (size_t i = 0; i < all.size(); ++i) all[i] = mtmd_input_chunks_get(chunks_.get(), i);
        return all;
    }

    [[nodiscard]] const mtmd_input_chunk* tile(size_t index) const {
        std::vector<const mtmd_input_chunk*> tiles = all();
        std::erase_if(tiles, is_text);
        return tiles.at(index);
    }

    static bool is_text(const mtmd_input_chunk* chunk) {
        return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT;
    }

private:
    mtmd::input_chunks_ptr chunks_;
};

void append_rows(Image& image, Image::Tile tile) {
    const Key key = Hasher().value(image.key).value(image.tiles.size()).finish();
    const auto words = std::bit_cast<std::array<uint32_t, 8>>(key);
    tile.begin = image.tokens.size();
    for (size_t row = 0; row < tile.size; ++row)
        image.tokens.push_back(static_cast<Token>(words.at(row % words.size()) | 0x80000000U));
    image.tiles.push_back(tile);
}

Error missing_token() {
    return {ErrorKind::unsupported,
            "the model lacks a token that the projector needs: give --mmproj the model's own"};
}

void append_text(Image& image, const mtmd_input_chunk* chunk) {
    size_t count = 0;
    const Token* first = mtmd_input_chunk_get_tokens_text(chunk, &count);
    if (std::ranges::contains(TokenSpan(first, count), LLAMA_TOKEN_NULL)) throw missing_token();
    image.tokens.append_range(TokenSpan(first, count));
}

/// The width of a tile whose positions are a grid, as kv::Positions lays one out.
size_t columns_of(const mtmd_input_chunk* chunk) {
    const size_t size = mtmd_input_chunk_get_n_tokens(chunk);
    const mtmd_decoder_pos last =
        mtmd_image_tokens_get_decoder_pos(mtmd_input_chunk_get_tokens_image(chunk), 0, size - 1);
    if (last.t != 0 || size_t{last.x + 1} * (last.y + 1) != size)
        throw Error(ErrorKind::unsupported, "this projector's positions are not supported: use --no-mmproj");
    return last.x + 1;
}

class MtmdProjector final : public Projector {
public:
    MtmdProjector(const Model& model, const ProjectorOptions& options, const Key& weights)
        : key_(Hasher().value(weights).value(options.min_tokens).value(options.max_tokens).finish()),
          vocabulary_(model.vocabulary()),
          row_size_(static_cast<size_t>(llama_model_n_embd_inp(model.handle()))) {
        // The model's key says where the model runs, and the encoder rounds differently if it is elsewhere.
        if (model.is_on_device() && !options.follows_model_to_gpu)
            key_ = Hasher().value(key_).text("on the CPU").finish();
        const PinnedFile& file = model.pin(options.file);
        tiling_ = Idefics3Tiling::read(file.alias(), options.max_tokens);
        take_llama_error();
        context_.reset(
            mtmd_init_from_file(file.alias().c_str(), model.handle(), context_params(model, options)));
        if (!context_) {
            const std::string reason = file.unalias(take_llama_error());
            throw Error(ErrorKind::invalid,
                        fmt::format("cannot load the projector {}: {}; give --mmproj the one that was made "
                                    "for this model, or use --no-mmproj",
                                    options.file.string(), mtmd_error_summary(reason)));
        }
        if (!mtmd_support_vision(context_.get())) {
            throw Error(ErrorKind::unsupported,
                        fmt::format("the projector {} is for audio, which is not supported: use --no-mmproj",
                                    options.file.string()));
        }
        // We count sliding windows in token indexes and llama.cpp counts them in positions, which differ
        // under M-RoPE.
        if (mtmd_decode_use_mrope(context_.get()) && llama_model_n_swa(model.handle()) > 0) {
            throw Error(ErrorKind::unsupported,
                        "images are not supported on a model with both M-RoPE and a window: use --no-mmproj");
        }
        if (mtmd_decode_use_non_causal(context_.get(), nullptr)) max_non_causal_rows_ = max_rows(options);
    }

    [[nodiscard]] ImageRef measure(std::string file) const override {
        check_image_file(file);
        auto image = std::make_shared<Image>(Image{.file = std::move(file)});
        image->key = Hasher().value(key_).text(image->file).finish();
        const std::scoped_lock lock(decoding_);
        const Pixels pixels = decode_image(image->file);
        if (tiling_) {
            append_tiles(*image, *tiling_, pixels.size);
            return image;
        }
        const Chunks chunks = preprocess(pixels);
        for (const mtmd_input_chunk* chunk : chunks.all())
            Chunks::is_text(chunk) ? append_text(*image, chunk) : append_rows(*image, tile_of(chunk));
        return image;
    }

    std::vector<float> encode(const Image& image, size_t tile, std::stop_token stop) override {
        const std::scoped_lock lock(encoding_);
        if (prepared_.key != image.key) prepared_ = prepare(image);
        stop_ = std::move(stop);
        if (tiling_) {
            run(preprocess(tiling_->strip_with(prepared_.tiles.at(tile))).tile(0));
        } else {
            run(prepared_.chunks.tile(tile));
        }
        if (tile + 1 == image.tiles.size()) prepared_ = {};
        const std::span rows(mtmd_get_output_embd(context_.get()), image.tiles[tile].size * row_size_);
        if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) {
            throw Error(ErrorKind::internal,
                        "the projector computed numbers that are not finite: its file may be damaged");
        }
        return {std::from_range, rows};
    }

    [[nodiscard]] size_t max_non_causal_rows() const override { return max_non_causal_rows_; }

private:
    /// An image that is ready to be encoded: in our own tiles, or else in mtmd's chunks.
    struct Prepared {
        Key key{};
        std::vector<Pixels> tiles;
        Chunks chunks;
    };

    /// Chooses where the encoder runs: on the GPU, on our executor, or on llama.cpp's CPU kernels if
    /// --kernels asks.
    mtmd_context_params context_params(const Model& model, const ProjectorOptions& options) {
        const size_t threads = options.threads > 0 ? options.threads : usable_cores();
        mtmd_context_params params = mtmd_context_params_default();
        params.use_gpu = model.is_on_device() && options.follows_model_to_gpu;
        params.warmup = params.use_gpu;  // So that a lack of memory shows at once.
        params.print_timings = false;
        params.n_threads = static_cast<int>(threads);
        if (!tiling_) {
            params.image_min_tokens = static_cast<int>(options.min_tokens);
            params.image_max_tokens = static_cast<int>(options.max_tokens);
        }
        if (params.use_gpu) return params;
        if (options.uses_llama_kernels) {
            params.cb_eval_user_data = &stop_;
            params.cb_eval = [](ggml_tensor* node, bool asking, void* stop) {
                // Check for a stop request after each matmul.
                return asking ? node->op == GGML_OP_MUL_MAT
                              : !static_cast<std::stop_token*>(stop)->stop_requested();
            };
            return params;
        }
        executor_ = std::make_unique<executor::Executor>(threads);
        params.n_threads = 1;
        params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
        params.cb_eval = executor::Executor::callback;
        params.cb_eval_user_data = executor_.get();
        return params;
    }

    void run(const mtmd_input_chunk* tile) {
        take_llama_error();
        int32_t status = 0;
        const auto compute = [&] { status = mtmd_encode_chunk(context_.get(), tile); };
        executor_ ? executor_->run(compute, stop_) : compute();
        if (status != 0 || stop_.stop_requested())
            throw Error(ErrorKind::internal, fmt::format("the image was not encoded {}", take_llama_error()));
    }

    /// An upper bound on a non-causal tile's rows. mtmd may round a small, thin image up to twice
    /// `min_tokens`.
    [[nodiscard]] size_t max_rows(const ProjectorOptions& options) const {
        const size_t sample = mtmd_input_chunk_get_n_tokens(preprocess({.size = {64, 64}}).tile(0));
        return std::max({kMaxNonCausalRows, sample, 2 * options.min_tokens, options.max_tokens});
    }

    [[nodiscard]] Prepared prepare(const Image& image) const {
        const std::scoped_lock lock(decoding_);
        if (tiling_) return {.key = image.key, .tiles = tiling_->tiles(decode_image(image.file))};
        return {.key = image.key, .chunks = preprocess(decode_image(image.file))};
    }

    [[nodiscard]] Chunks preprocess(const Pixels& pixels) const {
        const mtmd::bitmap_ptr bitmap(mtmd_bitmap_init(static_cast<uint32_t>(pixels.size.width),
                                                       static_cast<uint32_t>(pixels.size.height),
                                                       pixels.rgb.data()));
        return {context_.get(), bitmap.get()};
    }

    void append_tiles(Image& image, const Idefics3Tiling& tiling, PixelSize size) const {
        if (vocabulary_.tokenize(Idefics3Tiling::kBorder, {}).size() != 1) throw missing_token();
        const std::vector<std::string> captions = tiling.captions(size);
        for (const std::string& caption : captions) {
            if (&caption != &captions.front()) append_rows(image, {.size = tiling.rows_per_tile()});
            image.tokens.append_range(vocabulary_.tokenize(caption, {}));
        }
    }

    [[nodiscard]] Image::Tile tile_of(const mtmd_input_chunk* chunk) const {
        const size_t size = mtmd_input_chunk_get_n_tokens(chunk);
        if (size == 0 || (max_non_causal_rows_ > 0 && size > max_non_causal_rows_))
            throw Error(ErrorKind::invalid,
                        fmt::format("an image of this shape takes {} tokens: resize it", size));
        return {.size = size,
                .columns = mtmd_decode_use_mrope(context_.get()) ? columns_of(chunk) : 0,
                .is_non_causal = max_non_causal_rows_ > 0};
    }

    Key key_;
    const Vocabulary& vocabulary_;
    std::optional<Idefics3Tiling> tiling_;  ///< Absent if mtmd resizes and tiles the images.
    size_t row_size_;
    size_t max_non_causal_rows_ = 0;
    std::unique_ptr<executor::Executor> executor_;  ///< Null if llama.cpp runs the encoder.
    std::stop_token stop_;                          ///< Of the running encode.
    mtmd::context_ptr context_;
    /// Decoding a large image takes half a gigabyte, so only one is decoded at a time.
    mutable std::mutex decoding_;

    std::mutex encoding_;
    Prepared prepared_;  ///< The image whose tiles are being encoded.
};

}  // namespace

std::unique_ptr<Projector> load_projector(const Model& model, const ProjectorOptions& options,
                                          const Key& weights) {
    return std::make_unique<MtmdProjector>(model, options, weights);
}

}  // namespace reprise::model
