#pragma once

#include <cstddef>
#include <string>

#include "app/loaded_model.h"
#include "model/vision/image.h"
#include "server/http/json.h"

namespace reprise::server {

/// Reads the images of one prompt, and stops early if they are more than it could hold.
class ImageReader {
public:
    explicit ImageReader(const app::LoadedModel& loaded) : loaded_(loaded) {}

    /// `source` is base64, a data: URL, or a URL that the options allow. Throws an Error that names the
    /// field, or ContextOverflow.
    model::ImageRef read(const Field& source);

private:
    [[nodiscard]] std::string file_of(const Field& source) const;

    const app::LoadedModel& loaded_;
    size_t tokens_ = 0;
    size_t bytes_ = 0;
};

}  // namespace reprise::server
