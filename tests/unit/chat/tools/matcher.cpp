#include "matcher.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "sampling/gbnf.h"

// llama.cpp exports these for its own tests. Its public sampler would need a model's vocabulary.
struct llama_grammar_element;
struct llama_vocab;
using Stacks = std::vector<std::vector<const llama_grammar_element*>>;
llama_grammar* llama_grammar_init_impl(const llama_vocab*, const char*, const char*, bool, const char**,
                                       size_t, const int32_t*, size_t);
void llama_grammar_free_impl(llama_grammar*);
void llama_grammar_accept(llama_grammar*, uint32_t);
Stacks& llama_grammar_get_stacks(llama_grammar*);

namespace reprise::tools {
namespace {

constexpr size_t kMaxWander = 2000;

std::vector<std::pair<uint32_t, std::string_view>> characters(std::string_view text) {
    std::vector<std::pair<uint32_t, std::string_view>> found;
    while (!text.empty()) {
        const auto lead = static_cast<uint8_t>(text.front());
        const size_t size = std::max(std::countl_one(lead), 1);
        uint32_t code = lead & (size == 1 ? 0x7FU : 0x7FU >> size);
        for (const char byte : text.substr(1, size - 1))
            code = (code << 6U) | (static_cast<uint8_t>(byte) & 0x3FU);
        found.emplace_back(code, text.substr(0, size));
        text.remove_prefix(size);
    }
    return found;
}

bool may_end(const Stacks& stacks) {
    return std::ranges::any_of(stacks, [](const auto& stack) { return stack.empty(); });
}

}  // namespace

Matcher::Matcher(ToolGrammar constraint) : constraint_(std::move(constraint)) {
    sampling::check_gbnf(constraint_.grammar, [](std::string_view) { return false; });
    llama_grammar* const grammar =
        llama_grammar_init_impl(nullptr, constraint_.grammar.c_str(), "root", false, nullptr, 0, nullptr, 0);
    if (grammar == nullptr) throw std::runtime_error("the library refuses " + constraint_.grammar);
    grammar_.reset(grammar, llama_grammar_free_impl);
}

bool Matcher::allows(std::string_view text) const {
    if (constraint_.lazy && !is_triggered_by(text)) return true;
    Stacks& stacks = llama_grammar_get_stacks(grammar_.get());
    const Stacks start = stacks;
    for (const auto& [code, bytes] : characters(text.substr(start_in(text))))
        llama_grammar_accept(grammar_.get(), code);
    return may_end(std::exchange(stacks, start));
}

bool Matcher::is_triggered_by(std::string_view text) const {
    return start_in(text) != std::string_view::npos;
}

std::string Matcher::wander(std::mt19937& random, std::string_view alphabet) const {
    Stacks& stacks = llama_grammar_get_stacks(grammar_.get());
    const Stacks start = stacks;
    auto choices = characters(alphabet);
    std::string text;
    while (!stacks.empty() && (!may_end(stacks) || random() % 2 == 0) && text.size() < kMaxWander) {
        std::ranges::shuffle(choices, random);
        const Stacks here = stacks;
        const auto chosen = std::ranges::find_if(choices, [&](const auto& choice) {
            stacks = here;
            llama_grammar_accept(grammar_.get(), choice.first);
            return !stacks.empty();
        });
        if (chosen == choices.end()) {
            stacks = here;
            break;
        }
        text += chosen->second;
    }
    return may_end(std::exchange(stacks, start)) ? text : "";
}

size_t Matcher::start_in(std::string_view text) const {
    size_t start = constraint_.lazy ? std::string_view::npos : 0;
    for (const std::string& word : constraint_.trigger_words) start = std::min(start, text.find(word));
    return start;
}

}  // namespace reprise::tools
