#include "model/fit.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/os/machine.h"
#include "model/llama/assumptions.h"

namespace reprise::model {
namespace {

/// A new split must put this much more of the model on the GPUs to be worth the cached state of the last one.
constexpr uint64_t kWorthwhileBytes = 512 * kMiB;

/// The least number from `low` to `high` for which `holds` is true, as it is taken to be for `high`.
template <class Predicate>
size_t first_true(size_t low, size_t high, const Predicate& holds) {
    const auto numbers = std::views::iota(low, high);
    const auto found = std::ranges::partition_point(numbers, std::not_fn(holds));
    return found == numbers.end() ? high : *found;
}

/// How many of the layers, of these relative sizes, each GPU gets if they are dealt in order by `rooms`.
std::vector<float> deal_layers(const std::vector<double>& sizes, const MemoryUse& rooms) {
    const double scale = static_cast<double>(std::reduce(rooms.begin(), rooms.end())) /
                         std::reduce(sizes.begin(), sizes.end());
    std::vector<float> counts(rooms.size());
    size_t gpu = 0;
    auto left = static_cast<double>(rooms.front());
    for (const double size : sizes) {
        while (left < size * scale / 2 && gpu + 1 < rooms.size()) left += static_cast<double>(rooms[++gpu]);
        ++counts[gpu];
        left -= size * scale;
    }
    return counts;
}

class Fitter {
public:
    Fitter(FitProblem problem, const CostModel& cost)
        : problem_(std::move(problem)),
          cost_(cost),
          rooms_(std::from_range, problem_.gpus | std::views::transform(&FitProblem::Capacity::room)) {}

    [[nodiscard]] Fit choose() const {
        const Fit fresh = choose_afresh();
        const std::optional<Fit> kept = refit_previous();
        return kept && !is_much_better(fresh, *kept) ? *kept : fresh;
    }

private:
    [[nodiscard]] Fit choose_afresh() const {
        if (rooms_.empty() || (!has_room() && !problem_.gpu_layers)) return lengthen(shortest({}));
        const size_t layers = problem_.gpu_layers.value_or(problem_.layers);
        if (const std::optional<Fit> alone = on_one_gpu(layers)) return *alone;
        Fit whole = place(layers, 0);
        if (fits(whole)) return lengthen_evenly(whole);
        // The margin is no reason to take anything from layers that the user asked for.
        if (problem_.gpu_layers && fits(whole, /*margin_share=*/0)) return whole;

        const size_t blocks = problem_.moves_experts ? problem_.layers - 1 : 0;
        Fit bare = place(layers, blocks);
        if (fits(bare)) {
            const size_t moved = first_true(1, blocks, [&](size_t n) { return fits(place(layers, n)); });
            return lengthen(place(layers, moved));
        }
        if (problem_.gpu_layers) return bare;
        const size_t too_many =
            first_true(problem_.min_layers, layers, [&](size_t n) { return !fits(place(n, blocks)); });
        return lengthen(too_many > problem_.min_layers ? place(too_many - 1, blocks) : shortest({}));
    }

    /// GPUs that share layers take turns, so a second one adds only room.
    [[nodiscard]] std::optional<Fit> on_one_gpu(size_t layers) const {
        if (!problem_.prefers_one_gpu || rooms_.size() == 1) return std::nullopt;
        LayerSplit split{.layers = layers, .shares = std::vector<float>(rooms_.size())};
        split.shares[static_cast<size_t>(std::ranges::max_element(rooms_) - rooms_.begin())] =
            static_cast<float>(layers);
        if (!fits(shortest(split))) return std::nullopt;
        const Fit fit = lengthen(shortest(split));
        return fit.context >= problem_.wanted_context ? std::optional(fit) : std::nullopt;
    }

    [[nodiscard]] std::optional<Fit> refit_previous() const {
        if (!problem_.previous) return std::nullopt;
        // It was made to just fit, so it may take a little of the margin now.
        constexpr double kKeptMargin = 0.75;
        Fit fit = *problem_.previous;
        if (!fits(shortest(fit.split), kKeptMargin)) return std::nullopt;
        fit.context = std::clamp(fit.context, problem_.min_context, problem_.wanted_context);
        const Fit longest = lengthen(shortest(fit.split));
        return longest.context < fit.context && fits(fit, kKeptMargin) && fits_elsewhere(fit) ? fit : longest;
    }

    [[nodiscard]] bool is_much_better(const Fit& fresh, const Fit& kept) const {
        const uint64_t ours = gpu_bytes(shortest(kept.split));
        const uint64_t theirs = gpu_bytes(shortest(fresh.split));
        const auto is_whole = [&](const LayerSplit& split) {
            return split.layers == problem_.gpu_layers.value_or(problem_.layers) && split.cpu_experts == 0;
        };
        if (!is_whole(kept.split)) return theirs > ours + std::min(kWorthwhileBytes, ours / 4);
        return is_whole(fresh.split) &&
               std::min(fresh.context, problem_.wanted_context) > kept.context + kept.context / 2;
    }

    /// The best split of the last `layers` layers that was found. It may not fit.
    [[nodiscard]] Fit place(size_t layers, size_t cpu_experts) const {
        LayerSplit split{.layers = layers, .shares = problem_.shares, .cpu_experts = cpu_experts};
        if (!split.shares.empty()) return shortest(split);
        const double bare_size = cpu_experts > 0 && rooms_.size() > 1 ? size_without_experts() : 1;
        std::vector<double> sizes;
        for (size_t layer = problem_.layers - layers; layer < problem_.layers; ++layer)
            sizes.push_back(layer < cpu_experts ? bare_size : 1);
        split.shares = deal_layers(sizes, has_room() ? rooms_ : MemoryUse(rooms_.size(), 1));
        return balance(shortest(split));
    }

    /// A layer's size on a GPU without its experts, as a share of its size with them.
    [[nodiscard]] double size_without_experts() const {
        LayerSplit split{.layers = problem_.layers, .shares = std::vector<float>(rooms_.size(), 1)};
        const auto whole = static_cast<double>(gpu_bytes(shortest(split)));
        split.cpu_experts = problem_.layers - 1;
        return static_cast<double>(gpu_bytes(shortest(split))) / whole;
    }

    /// Moves layers from the fullest GPU to the emptiest, until all fit or that no longer helps. Dealing
    /// them by room overlooks the compute buffers, and that layers differ.
    [[nodiscard]] Fit balance(Fit fit) const {
        if (!problem_.shares.empty()) return fit;
        for (std::vector<int64_t> spare = spare_bytes(fit);;) {
            const auto [fullest, emptiest] = std::ranges::minmax_element(spare);
            if (*fullest >= 0 || std::reduce(spare.begin(), spare.end()) < 0) return fit;
            Fit moved = fit;
            if (--moved.split.shares[static_cast<size_t>(fullest - spare.begin())] < 0) return fit;
            ++moved.split.shares[static_cast<size_t>(emptiest - spare.begin())];
            std::vector<int64_t> after = spare_bytes(moved);
            if (shortfall(after) >= shortfall(spare)) return fit;
            fit = std::move(moved);
            spare = std::move(after);
        }
    }

    /// As lengthen(), and moves layers off whichever GPU fills first.
    [[nodiscard]] Fit lengthen_evenly(Fit fit) const {
        for (fit = lengthen(fit); fit.context < problem_.wanted_context;) {
            const size_t longer = std::min(fit.context + kCellPadding, problem_.wanted_context);
            const Fit moved = balance({.split = fit.split, .context = longer});
            if (!fits(moved) || !fits_elsewhere(moved)) break;
            fit = lengthen(moved);
        }
        return fit;
    }

    [[nodiscard]] Fit lengthen(Fit fit) const {
        MemoryUse rooms = rooms_;
        rooms.append_range(problem_.other_rooms);
        fit = lengthen_within(std::move(fit), problem_.wanted_context, rooms);
        const bool is_whole = fit.split.layers == problem_.layers && fit.split.cpu_experts == 0;
        if (!is_whole || fit.context < problem_.wanted_context) return fit;

        const MemoryUse least = cost_(shortest(fit.split));
        for (auto [room, used] : std::views::zip(rooms, least)) room = std::midpoint(room, used);
        return lengthen_within(std::move(fit), problem_.max_context, rooms);
    }

    /// Memory grows about linearly with the context, so the secant method needs few measurements. It starts
    /// from below, as even a dry run of a huge context is costly.
    [[nodiscard]] Fit lengthen_within(Fit best, size_t limit, const MemoryUse& rooms) const {
        for (size_t context = std::min(2 * best.context, limit); context > best.context;) {
            const Fit longer{.split = best.split, .context = context};
            const MemoryUse below = cost_(best);
            const MemoryUse above = cost_(longer);
            auto reach = static_cast<double>(limit);
            for (const auto [low, high, room] : std::views::zip(below, above, rooms)) {
                if (high <= low) continue;
                const double cell =
                    static_cast<double>(high - low) / static_cast<double>(context - best.context);
                const auto spare = static_cast<double>(room - std::min(room, low));
                reach = std::min(reach, static_cast<double>(best.context) + spare / cell);
            }
            const auto cells = static_cast<size_t>(reach);
            if (cells >= context) {
                best = longer;
            } else {
                limit = (context - 1) / kCellPadding * kCellPadding;
            }
            context = cells >= limit ? limit : cells - cells % kCellPadding;
        }
        return best;
    }

    [[nodiscard]] Fit shortest(LayerSplit split) const {
        return {.split = std::move(split), .context = problem_.min_context};
    }

    [[nodiscard]] bool has_room() const { return std::ranges::max(rooms_) > 0; }

    /// What each GPU has left beyond `margin_share` of its margin. Negative if it is short.
    [[nodiscard]] std::vector<int64_t> spare_bytes(const Fit& fit, double margin_share = 1) const {
        const MemoryUse use = cost_(fit);
        std::vector<int64_t> spare;
        for (auto [gpu, used] : std::views::zip(problem_.gpus, use)) {
            const auto margin = static_cast<uint64_t>(static_cast<double>(gpu.margin) * margin_share);
            spare.push_back(static_cast<int64_t>(gpu.free - std::min(gpu.free, margin)) -
                            static_cast<int64_t>(used));
        }
        return spare;
    }

    static int64_t shortfall(const std::vector<int64_t>& spare) {
        return std::ranges::fold_left(
            spare, int64_t{0}, [](int64_t sum, int64_t bytes) { return sum - std::min<int64_t>(bytes, 0); });
    }

    [[nodiscard]] bool fits(const Fit& fit, double margin_share = 1) const {
        return shortfall(spare_bytes(fit, margin_share)) == 0;
    }

    [[nodiscard]] bool fits_elsewhere(const Fit& fit) const {
        const MemoryUse use = cost_(fit);
        return std::ranges::equal(use | std::views::drop(rooms_.size()), problem_.other_rooms,
                                  std::less_equal());
    }

    [[nodiscard]] uint64_t gpu_bytes(const Fit& fit) const {
        const MemoryUse use = cost_(fit);
        return std::ranges::fold_left(use | std::views::take(rooms_.size()), uint64_t{0}, std::plus());
    }

    FitProblem problem_;
    const CostModel& cost_;
    MemoryUse rooms_;  ///< Of the GPUs.
};

}  // namespace

Fit choose_fit(FitProblem problem, const CostModel& cost) {
    return Fitter(std::move(problem), cost).choose();
}

FitProblem with_less_memory(FitProblem problem, const MemoryUse& used) {
    // llama.cpp does not say which memory ran out, and each attempt loads the weights again, so all of them
    // shrink, and by a large step.
    const auto less = [](uint64_t room, uint64_t bytes) { return std::min(room, bytes) / 3 * 2; };
    for (auto [gpu, bytes] : std::views::zip(problem.gpus, used)) {
        if (bytes > 0) gpu = {.free = less(gpu.free, bytes), .margin = 0};
    }
    // The host's part of a fit on GPUs is small, and must not hold the context back when layers move there.
    const bool is_on_cpu =
        std::ranges::all_of(used | std::views::take(problem.gpus.size()), std::logical_not());
    for (auto [room, bytes] :
         std::views::zip(problem.other_rooms, used | std::views::drop(problem.gpus.size())))
        room = less(room, is_on_cpu ? bytes : room);
    problem.previous.reset();
    return problem;
}

}  // namespace reprise::model
