#include "shelf.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <string>

#include "tier.h"

namespace reprise::replay {
namespace {

constexpr size_t kDocumentBlocks = 20;
constexpr size_t kRequestsPerQuestion = 20;

// Block ids that no trace has.
constexpr Token kFirstDocumentBlock = 1 << 28;
constexpr Token kFirstQuestionBlock = 1 << 29;

kv::Snapshot about_document(const Shelf& shelf, size_t number, const Tokens& question) {
    Tokens blocks(kDocumentBlocks);
    std::ranges::iota(blocks, kFirstDocumentBlock + static_cast<Token>(number * kDocumentBlocks));
    blocks.append_range(question);
    kv::Snapshot prompt = snapshot_of(blocks);
    if (shelf.is_stored)
        prompt.documents = {
            {.name = name_of("", std::to_string(number)), .end = kDocumentBlocks * kPageTokens}};
    return prompt;
}

}  // namespace

ShelfTotals simulate(std::span<const Request> trace, const Shelf& shelf) {
    const size_t documents = std::max<size_t>(1, shelf.blocks / kDocumentBlocks);
    // Every run asks the same questions.
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed, cert-msc32-c, cert-msc51-cpp)
    Tier tier(shelf.capacity);
    ShelfTotals totals;
    const auto ask = [&](const kv::Snapshot& prompt, size_t blocks, Totals& counts) {
        counts.requested += blocks;
        counts.found += tier.find(prompt);
        tier.insert(prompt);
    };
    for (size_t i = 0; i < trace.size(); ++i) {
        if (i == 0 || i == trace.size() / 2) {
            for (size_t number = 0; number < documents; ++number)
                tier.insert(about_document(shelf, number, {}));
        }
        ask(snapshot_of(trace[i].blocks), trace[i].blocks.size(), totals.conversations);
        if (i % kRequestsPerQuestion != 0) continue;
        const double uniform = static_cast<double>(random()) / (std::mt19937::max() + 1.0);
        const auto number = static_cast<size_t>(std::pow(static_cast<double>(documents + 1), uniform)) - 1;
        ask(about_document(shelf, number, {kFirstQuestionBlock + static_cast<Token>(i)}), kDocumentBlocks,
            totals.questions);
    }
    return totals;
}

}  // namespace reprise::replay
