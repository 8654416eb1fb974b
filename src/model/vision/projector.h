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

/// Turns images into what a model reads.
class Projector {
public:
    virtual ~Projector() = default;

    /// Any thread may call. Throws an `invalid` Error that says what is wrong with the file.
    [[nodiscard]] virtual ImageRef measure(std::string file) const = 0;

    /// The rows of a tile. This is the slow part. Threads that call take turns.
    /// Throws an Error if they are not finite, or once a stop is requested.
    virtual std::vector<float> encode(const Image& image, size_t tile, std::stop_token stop) = 0;

    /// The most rows that a joint tile can have. Zero if none is joint.
    [[nodiscard]] virtual size_t joint_rows() const = 0;
};

struct ProjectorOptions {
    std::filesystem::path file;

    /// The tokens of an image, for projectors that follow its size. Zero is the projector's own limit.
    size_t min_tokens = 0;
    size_t max_tokens = 0;

    bool follows_model_to_gpu = true;
    size_t threads = 0;  ///< Zero is one for each usable core.
    bool uses_llama_kernels = false;
};

/// `model` must outlive it. `weights` is the key of its file. Throws Error if it cannot serve `model`.
std::unique_ptr<Projector> load_projector(const Model& model, const ProjectorOptions& options,
                                          const Key& weights);

}  // namespace reprise::model
