#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <bit>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "engine/engine.h"
#include "marked_state.h"
#include "model/vision/image.h"

namespace reprise::scheduler {

/// An engine whose logits are a hash of all the state that it can see, so any wrong state changes them.
/// It also checks that its callers keep to the Engine's contract.
class FakeEngine final : public engine::Engine {
public:
    static constexpr Token kPoison = 0;  ///< Makes state that is not finite.

    explicit FakeEngine(const kv::KvSpec& shape) : memory_(shape) {
        for (const char* name : {"first", "second"})
            traits_.adapters.push_back({.path = name, .scale = 0, .digest = Hasher().text(name).finish()});
        traits_.rewinds_by_token = shape.opaque_bytes == 0;
        traits_.shares_pages = true;
        traits_.keeps_all_in_pages = shape.opaque_bytes == 0;
    }

    std::atomic<bool> fails_to_restore = false;
    std::atomic<bool> fails_to_checkpoint = false;
    std::atomic<bool> fails_to_decode = false;
    bool rounds_by_shape = false;  ///< Whether state also depends on the size of the call that computed it.
    size_t choices = 999;          ///< The tokens that it answers with. With few, its answers repeat.
    size_t errs_every = 0;  ///< If not zero, it answers with another token about this often, as a draft does.
    std::atomic<size_t> computed = 0;
    std::atomic<size_t> max_runs = 0;
    std::atomic<size_t> adapter_changes = 0;
    std::function<void()> before_decode = [] {};

    [[nodiscard]] const engine::EngineTraits& traits() const override { return traits_; }
    [[nodiscard]] kv::KvPool& kv_pool() override { return memory_; }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        if (fails_to_restore && prefix.length > 0) throw Error(ErrorKind::internal, "the restore failed");
        EXPECT_LT(slot, traits_.slots);
        EXPECT_FALSE(open_.contains(slot));
        Sequence& sequence = open_[slot] = {.length = prefix.length};
        for (const kv::Page& page : std::span(prefix.pages).first(prefix.length / kv::kPageTokens)) {
            if (page) sequence.whole_pages.push_back(page.get());
        }
        if (prefix.checkpoint && !prefix.checkpoint->opaque.empty())
            std::memcpy(&sequence.recurrent, prefix.checkpoint->opaque.data(), sizeof(uint64_t));
        return {memory_, prefix};
    }

    void close(size_t slot) override { EXPECT_EQ(open_.erase(slot), 1); }

    void use_adapters(const AdapterSet& set) override {
        uint64_t mark = 0;
        for (const auto& [digest, scale] : set)
            mark = next_mark(mark + std::to_integer<uint64_t>(digest[0]), std::bit_cast<Token>(scale));
        if (std::exchange(adapters_mark_, mark) != mark) ++adapter_changes;
    }

    std::vector<engine::DecodeOutput> decode(std::span<const engine::DecodeInput> runs) override {
        before_decode();
        if (fails_to_decode) throw Error(ErrorKind::internal, "the decode failed");
        max_runs = std::max(max_runs.load(), runs.size());
        std::vector<engine::DecodeOutput> outputs;
        size_t tokens = 0;
        for (const engine::DecodeInput& run : runs) {
            Sequence& sequence = open_.at(run.slot);
            check_rows(run);
            // Rows that see each other depend on where their run ends.
            Token sight = run.image.is_non_causal ? static_cast<Token>(run.tokens.size()) : 0;
            if (rounds_by_shape)
                sight =
                    static_cast<Token>(run.tokens.size() + run.padding + (run.runs_alone ? 1 : runs.size()));
            EXPECT_EQ(sequence.length, run.table->length());
            sequence.logits.clear();
            for (size_t i = 0; i < run.tokens.size(); ++i) {
                step(sequence, *run.table, run.tokens[i] ^ sight);
                if (run.wants_logits && i + 1 + run.earlier_logits >= run.tokens.size()) add_logits(sequence);
            }
            computed += run.tokens.size();
            tokens += run.image.is_non_causal || run.runs_alone ? 0 : run.tokens.size();
            outputs.push_back(
                {.is_finite = !std::ranges::contains(run.tokens, kPoison), .logits = sequence.logits});
        }
        EXPECT_LE(tokens, traits_.batch);
        EXPECT_LE(tokens_held(), traits_.context);
        return outputs;
    }

    kv::Bytes snapshot(size_t slot) override {
        return opaque_state(memory_.shape(), open_.at(slot).recurrent);
    }

    void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> mark) override {
        Sequence& sequence = open_.at(slot);
        EXPECT_LT(table.length(), sequence.length);
        EXPECT_EQ(mark.size(), memory_.shape().opaque_bytes);
        sequence.length = table.length();
        sequence.whole_pages.resize(std::min(sequence.whole_pages.size(), table.length() / kv::kPageTokens));
        if (!mark.empty()) std::memcpy(&sequence.recurrent, mark.data(), sizeof(uint64_t));
    }

    void sync_to_host(size_t /*slot*/, const kv::PageTable& /*table*/) override {}

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        if (fails_to_checkpoint) throw std::bad_alloc();
        return table.checkpoint(opaque_state(memory_.shape(), open_.at(slot).recurrent));
    }

    [[nodiscard]] std::unique_ptr<sampling::Sampler> make_sampler(
        const sampling::SamplingParams& /*sampling*/) const override {
        return std::make_unique<Greedy>();
    }
    [[nodiscard]] std::string piece(Token token) const override { return std::to_string(token) + " "; }
    [[nodiscard]] bool ends_generation(Token /*token*/) const override { return false; }

    /// Of the open sequences, with shared pages counted once.
    [[nodiscard]] size_t tokens_held() const {
        std::set<const std::byte*> whole;
        size_t rest = 0;
        for (const auto& [slot, sequence] : open_) {
            whole.insert_range(sequence.whole_pages);
            rest += sequence.length - sequence.whole_pages.size() * kv::kPageTokens;
        }
        return rest + whole.size() * kv::kPageTokens;
    }

    [[nodiscard]] size_t open_sequences() const { return open_.size(); }

    engine::EngineTraits& change_traits() { return traits_; }

private:
    struct Sequence {
        size_t length = 0;
        uint64_t recurrent = 0;
        std::vector<float> logits;
        std::vector<const std::byte*> whole_pages;
    };

    struct Greedy final : sampling::Sampler {
        Token sample(std::span<const float> logits) override {
            return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
        }
    };

    /// A fake image's row is one number: its id.
    static void check_rows(const engine::DecodeInput& run) {
        std::vector<float> expected;
        for (const Token token : run.tokens) {
            EXPECT_EQ(model::is_image_row(token), static_cast<bool>(run.image));
            if (run.image) expected.push_back(static_cast<float>(token));
        }
        EXPECT_TRUE(std::ranges::equal(run.image.values, expected));
    }

    void step(Sequence& sequence, kv::PageTable& table, Token token) {
        const kv::KvSpec& shape = memory_.shape();
        uint64_t seen = shape.opaque_bytes > 0 ? sequence.recurrent : 0;
        const auto look = [&](const kv::PageLayout& layout, std::span<const kv::Page> pages, size_t first) {
            for (size_t i = first; i < table.length() && layout.page_bytes() > 0; ++i) {
                uint64_t cell = 0;
                std::memcpy(&cell, cell_of(pages, i, 0), sizeof cell);
                seen = seen * 31 + cell;
            }
        };
        look(shape.full, table.full(), 0);
        look(shape.window, table.window(), shape.window_start(table.length()));
        sequence.recurrent = next_mark(seen + adapters_mark_, token);
        append_mark(shape, table, sequence.recurrent);
        sequence.length = table.length();
        for (size_t page = sequence.whole_pages.size();
             shape.full.page_bytes() > 0 && page < table.length() / kv::kPageTokens; ++page) {
            sequence.whole_pages.push_back(table.full()[page].get());
        }
    }

    void add_logits(Sequence& sequence) const {
        const bool errs = errs_every > 0 && (sequence.recurrent >> 20U) % errs_every == 0;
        const size_t first = sequence.logits.size();
        sequence.logits.resize(first + traits_.vocabulary);
        sequence.logits[first + 1 + (sequence.recurrent + (errs ? 1 : 0)) % choices] =
            1 + static_cast<float>(sequence.recurrent >> 44U) / 1e6F;
    }

    engine::EngineTraits traits_{
        .name = "fake", .vocabulary = 1000, .context = 2048, .slots = 3, .batch = 50, .exact = true};
    kv::KvPool memory_;
    std::map<size_t, Sequence> open_;
    uint64_t adapters_mark_ = 0;
};

}  // namespace reprise::scheduler
