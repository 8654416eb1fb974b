// Usage: perplexity MODEL THREADS TOKENS CHUNKS < TEXT
// Prints the exact engine's perplexity on a text. As `llama-perplexity` does, it prefills each chunk of
// TOKENS tokens alone, and scores the second half.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <print>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/engines.h"

namespace reprise::bench {
namespace {

/// In nats.
double surprise(std::span<const float> logits, Token token) {
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    return std::log(total) + top - logits[token];
}

/// The mean negative log-likelihood of the tokens after the middle one.
double read_chunk(engine::Engine& engine, TokenSpan tokens) {
    const size_t vocabulary = engine.traits().vocabulary;
    const size_t middle = tokens.size() / 2;
    const size_t last = tokens.size() - 1;
    kv::PageTable table = engine.open(0, {});
    double total = 0;
    for (size_t at = 0; at < last; at = table.length()) {
        const bool is_scored = at >= middle;
        const size_t count = std::min(engine.traits().batch, (is_scored ? last : middle) - at);
        const engine::DecodeInput run{.table = &table,
                                      .tokens = tokens.subspan(at, count),
                                      .wants_logits = is_scored,
                                      .earlier_logits = is_scored ? count - 1 : 0};
        const std::span<const float> logits = engine.decode({&run, 1}).front().logits;
        for (size_t i = 0; is_scored && i < count; ++i)
            total += surprise(logits.subspan(i * vocabulary, vocabulary), tokens[at + i + 1]);
    }
    engine.close(0);
    return total / static_cast<double>(last - middle);
}

double perplexity(const model::Model& model, size_t threads, const std::string& text, size_t length,
                  size_t chunks) {
    const Tokens opening = model.vocabulary().tokenize("", {.add = true});
    const Tokens tokens = model.vocabulary().tokenize(text, {.add = true, .parse = false});
    if (tokens.size() < chunks * length) throw std::runtime_error("the text is too short for so many chunks");
    const auto engine = engine::make_engine(
        model, {.kernels = engine::Kernels::exact, .context = length, .threads = threads});
    double total = 0;
    for (size_t index = 0; index < chunks; ++index) {
        Tokens chunk(std::from_range, TokenSpan(tokens).subspan(index * length, length));
        std::ranges::copy(opening, chunk.begin());
        total += read_chunk(*engine, chunk);
    }
    return std::exp(total / static_cast<double>(chunks));
}

}  // namespace
}  // namespace reprise::bench

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.size() != 4)
        throw std::runtime_error("Usage: perplexity MODEL THREADS TOKENS CHUNKS < TEXT");
    const reprise::model::Model model(arguments[0]);
    const std::string text(std::istreambuf_iterator<char>(std::cin), {});
    std::println("{:.4f}", reprise::bench::perplexity(model, std::stoul(arguments[1]), text,
                                                      std::stoul(arguments[2]), std::stoul(arguments[3])));
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
}
