#include "engine/embedding/pooling.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprise::engine {

void Pooler::add(std::span<const float> row) {
    ++rows_;
    if (pooling_ == Pooling::mean) {
        sums_.resize(row.size());
        for (size_t i = 0; i < row.size(); ++i) sums_[i] += row[i];
    } else if (pooling_ == Pooling::none) {
        kept_.append_range(row);
    } else if (pooling_ != Pooling::cls || rows_ == 1) {
        kept_.assign_range(row);
    }
}

Embedding Pooler::finish() && {
    for (const double sum : sums_) kept_.push_back(static_cast<float>(sum / static_cast<double>(rows_)));
    return std::move(kept_);
}

void normalize(std::span<float> vector, int32_t norm) {
    double largest = 0;
    for (const float element : vector) largest = std::max<double>(largest, std::abs(element));
    if (norm == kNoNorm || largest == 0) return;

    double length = largest / 32760;
    if (norm != kInt16Norm) {
        double sum = 0;  // Relative to the largest, so that no power overflows.
        for (const float element : vector) {
            const double part = std::abs(element) / largest;
            sum += norm == kEuclideanNorm ? part * part : std::pow(part, norm);
        }
        length = largest * (norm == kEuclideanNorm ? std::sqrt(sum) : std::pow(sum, 1.0 / norm));
    }
    for (float& element : vector) element = static_cast<float>(element / length);
}

}  // namespace reprise::engine
