#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/tokenizer/definition.h"
#include "model/tokenizer/edited_text.h"

namespace reprise::tokenizer {

/// The steps of a normalizer, ready to run on any thread.
class Normalizers {
public:
    explicit Normalizers(std::span<const Normalizer> steps);

    void apply(EditedText& text) const;

private:
    std::vector<std::function<void(EditedText&)>> passes_;
};

}  // namespace reprise::tokenizer
