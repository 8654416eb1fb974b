#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "model/vision/image.h"

namespace reprise::model {

class Model;

/// The vision encoder (--mmproj), which turns images into input embeddings.
class Projector {
public:
    virtual ~Projector() = default;

    /// Finds an image's tokens and tiles without encoding it. Any thread may call. Throws an `invalid` Error
    /// that says what is wrong with the file.
    [[nodiscard]] virtual ImageRef measure(std::string file) const = 0;

    /// Computes the embeddings of one tile, which is slow. Concurrent calls run one at a time.
    /// Throws an Error if they are not finite, or once a stop is requested.
    virtual std::vector<float> encode(const Image& image, size_t tile, std::stop_token stop) = 0;

    /// The most rows of a tile with non-causal attention. Zero if all tiles are causal.
    [[nodiscard]] virtual size_t max_non_causal_rows() const = 0;
};

struct ProjectorOptions {
    std::filesystem::path file;

    /// Limits on an image's tokens, for projectors with dynamic resolution. Zero is the projector's default.
    size_t min_tokens = 0;
    size_t max_tokens = 0;

    bool follows_model_to_gpu = true;
    size_t threads = 0;  ///< Zero is one for each usable core.
    bool uses_llama_kernels = false;
};

/// `model` must outlive the result. `weights` is the hash of the projector's file. Throws Error if it does
/// not fit `model`.
std::unique_ptr<Projector> load_projector(const Model& model, const ProjectorOptions& options,
                                          const Key& weights);

}  // namespace reprise::model
