#include "cache/checkpoint_policy.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace reprise::cache {

std::optional<size_t> pin_point(TokenSpan prompt, TokenSpan known, size_t resume, size_t min_gain) {
    const size_t fork = common_prefix(prompt, known);
    if (fork == prompt.size() || fork == known.size()) return std::nullopt;
    if (fork <= resume || fork - resume < min_gain) return std::nullopt;
    return fork;
}

size_t checkpoint_step(const pages::Shape& shape, size_t min_step) {
    if (!shape.needs_checkpoints()) return 1;
    const size_t bytes = shape.checkpoint_bytes(shape.window_tokens);
    const size_t paid_for = shape.full.token_bytes() == 0 ? 0 : divide_up(bytes, shape.full.token_bytes());
    return std::max({min_step, paid_for, 2 * shape.window_tokens, size_t{1}});
}

size_t least_useful(std::span<const Mark> path) {
    return std::ranges::min(std::views::iota(size_t{0}, path.size()), {}, [&](size_t i) {
        return std::pair(path[i].rank, path[i].position - (i == 0 ? 0 : path[i - 1].position));
    });
}

std::vector<Mark> plan_checkpoints(const Outlook& outlook, size_t limit) {
    std::map<size_t, Rank> ranks;
    const auto want = [&](size_t position, Rank rank) {
        const auto span = std::ranges::upper_bound(outlook.images, position, {}, &Outlook::Span::end);
        if (span != outlook.images.end() && span->begin < position)
            position = span->end < outlook.length ? span->end : span->begin;
        if (position > outlook.resume && position < outlook.length)
            ranks[position] = std::max(ranks[position], rank);
    };
    // Thinning takes quadratic time, so it starts from no more intervals than it could tell apart.
    const size_t step =
        outlook.step * std::max<size_t>(1, outlook.step == 0 ? 0 : outlook.length / outlook.step / 1024);
    for (size_t position = step; step > 0 && position < outlook.length; position += step)
        want(position, Rank::interval);
    for (const size_t start : outlook.message_starts) want(start, Rank::boundary);
    // Other questions about an image part after it. The last one's checkpoint is worth the disk.
    for (const Outlook::Span& span : outlook.images) {
        if (span.ends_image) want(span.end, &span == &outlook.images.back() ? Rank::reused : Rank::boundary);
    }
    // Templates that drop reasoning make the next turn part at the generation prompt. A request that
    // pins is no such turn, and so no request puts more than three checkpoints on disk.
    if (!outlook.message_starts.empty() && !outlook.pin) want(outlook.message_starts.back(), Rank::newest);
    want(outlook.length - 1, Rank::newest);
    if (outlook.pin) want(*outlook.pin, Rank::pin);
    for (const size_t end : outlook.document_ends) want(document_checkpoint(end), Rank::document);

    std::vector<Mark> plan;
    plan.reserve(ranks.size());
    for (const auto& [position, rank] : ranks) plan.push_back({.position = position, .rank = rank});
    while (plan.size() > limit) plan.erase(plan.begin() + static_cast<ptrdiff_t>(least_useful(plan)));
    return plan;
}

}  // namespace reprise::cache
