#include "model/vision/pixels.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

namespace reprise::model {
namespace {

constexpr double kLobes = 3;

/// Weights are in fixed point. With a byte for the sample, that leaves room for a sign and for overshoot.
constexpr int32_t kUnitWeight = 1U << 22U;

double lanczos(double distance) {
    const auto sinc = [](double x) {
        return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
    };
    return std::abs(distance) < kLobes ? sinc(distance) * sinc(distance / kLobes) : 0;
}

/// The run of input samples that make one output sample.
struct Taps {
    size_t first = 0;
    std::vector<int32_t> weights;
};

/// The taps of each of `to` samples, along an axis that has `from`.
std::vector<Taps> lanczos_taps(size_t from, size_t to) {
    const double step = static_cast<double>(from) / static_cast<double>(to);
    const double stretch = std::max(step, 1.0);  // A wider filter keeps a smaller image from aliasing.
    const auto nearest_edge = [&](double position) {
        return static_cast<size_t>(std::lround(std::clamp(position, 0.0, static_cast<double>(from))));
    };
    std::vector<Taps> all(to);
    for (size_t i = 0; i < to; ++i) {
        const double centre = (static_cast<double>(i) + 0.5) * step;
        all[i].first = nearest_edge(centre - kLobes * stretch);
        std::vector<double> weights;
        for (size_t at = all[i].first; at < nearest_edge(centre + kLobes * stretch); ++at)
            weights.push_back(lanczos((static_cast<double>(at) + 0.5 - centre) / stretch));
        const double sum = std::ranges::fold_left(weights, 0.0, std::plus());
        for (const double weight : weights)
            all[i].weights.push_back(static_cast<int32_t>(std::lround(weight / sum * kUnitWeight)));
    }
    return all;
}

/// Resamples each of the lines that `in` is made of, from `from` elements to `to`. An element has `width`
/// bytes: it is a pixel if the lines are rows, and a row if the whole image is one line.
std::vector<uint8_t> resample(std::vector<uint8_t> in, size_t from, size_t to, size_t width) {
    if (from == to) return in;
    const std::vector<Taps> all = lanczos_taps(from, to);
    std::vector<uint8_t> out(in.size() / from * to);
    uint8_t* next = out.data();
    for (size_t line = 0; line < in.size(); line += from * width) {
        for (const Taps& taps : all) {
            const uint8_t* const samples = &in[line + taps.first * width];
            const int32_t* const weights = taps.weights.data();
            const size_t count = taps.weights.size();
            for (size_t byte = 0; byte < width; ++byte) {
                int32_t sum = kUnitWeight / 2;
                for (size_t tap = 0; tap < count; ++tap) sum += weights[tap] * samples[tap * width + byte];
                *next++ = static_cast<uint8_t>(std::clamp(sum / kUnitWeight, 0, 255));
            }
        }
    }
    return out;
}

}  // namespace

// Each pass rounds to bytes, so their order matters.
Pixels resized(Pixels image, PixelSize size) {
    std::vector<uint8_t> rows =
        resample(std::move(image.rgb), image.size.width, size.width, Pixels::kChannels);
    return {.size = size,
            .rgb = resample(std::move(rows), image.size.height, size.height, size.width * Pixels::kChannels)};
}

}  // namespace reprise::model
