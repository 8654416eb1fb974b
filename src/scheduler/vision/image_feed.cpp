#include "scheduler/vision/image_feed.h"

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <utility>

namespace reprise::scheduler {
namespace {

constexpr size_t kTilesAhead = 2;

}  // namespace

ImageFeed::ImageFeed(ImageEncoder* encoder, ImageSpans spans, std::optional<std::string> tenant)
    : encoder_(encoder), spans_(std::move(spans)), tenant_(std::move(tenant)) {
    assert(encoder_ != nullptr || spans_.all().empty());
}

void ImageFeed::move_to(size_t length) {
    const std::span<const ImageSpan> upcoming = spans_.from(length);
    // No chunk covers more than one span.
    if (!tickets_.empty() && upcoming.size() < spans_.from(length_).size()) tickets_.pop_front();
    length_ = length;
    while (tickets_.size() < std::min(kTilesAhead, upcoming.size()))
        tickets_.push_back(encoder_->submit(upcoming[tickets_.size()], tenant_));
}

bool ImageFeed::awaits_encoder() const {
    return current() != nullptr && !tickets_.front()->has_rows();
}

void ImageFeed::check() const {
    if (!tickets_.empty()) tickets_.front()->check();
}

size_t ImageFeed::input_limit() const {
    if (current() != nullptr) return current()->end;
    return tickets_.empty() ? SIZE_MAX : spans_.from(length_).front().begin;
}

engine::ImageRows ImageFeed::rows(size_t count) const {
    const ImageSpan* span = current();
    if (span == nullptr) return {};
    const std::span<const float> all = tickets_.front()->rows();
    const size_t width = all.size() / span->shape().size;
    return {.values = all.subspan((length_ - span->begin) * width, count * width),
            .is_non_causal = span->shape().is_non_causal};
}

const ImageSpan* ImageFeed::current() const {
    return spans_.covers(length_) ? &spans_.from(length_).front() : nullptr;
}

}  // namespace reprise::scheduler
