#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "base/key.h"
#include "engine/engines.h"
#include "kernels/target.h"

namespace reprise::engine {
namespace {

using Logits = std::vector<float>;

std::filesystem::path model_file(const std::string& name) {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "tiny-models" / (name + ".gguf");
}

Tokens random_prompt(size_t count, unsigned seed) {
    std::mt19937 random(seed);
    Tokens tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(10 + random() % 400);
    return tokens;
}

float largest_difference(const Logits& a, const Logits& b) {
    float largest = a.size() == b.size() && !a.empty() ? 0 : INFINITY;
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i)
        largest = std::max(largest, std::abs(a[i] - b[i]));
    return largest;
}

/// A prompt in a slot.
class Sequence {
public:
    Sequence(Engine& engine, size_t slot, Tokens tokens, const kv::Prefix& prefix = {})
        : engine_(engine), slot_(slot), tokens_(std::move(tokens)), table_(engine.open(slot, prefix)) {}
    Sequence(const Sequence&) = delete;
    Sequence& operator=(const Sequence&) = delete;
    ~Sequence() { engine_.close(slot_); }

    [[nodiscard]] size_t left() const { return tokens_.size() - table_.length(); }

    DecodeInput next(size_t count) {
        return {slot_, &table_, TokenSpan(tokens_).subspan(table_.length(), std::min(count, left())), true};
    }

    /// Prefills `count` more tokens, or all, and returns the last logits.
    Logits prefill(size_t count = SIZE_MAX, size_t step = 100) {
        Logits logits;
        for (count = std::min(count, left()); count > 0; count -= std::min(count, step)) {
            logits.assign_range(engine_.decode({{next(std::min(count, step))}})[0].logits);
        }
        return logits;
    }

    kv::Prefix save() {
        engine_.sync_to_host(slot_, table_);
        return {.length = table_.length(),
                .pages = {std::from_range, table_.full()},
                .checkpoint = engine_.kv_pool().shape().needs_checkpoints()
                                  ? engine_.checkpoint(slot_, table_)
                                  : nullptr};
    }

private:
    Engine& engine_;
    size_t slot_;
    Tokens tokens_;
    kv::PageTable table_;
};

class OnModel : public testing::TestWithParam<const char*> {
protected:
    std::unique_ptr<Engine> start(Kernels kernels, size_t threads = 1, bool whole = false) const {
        return make_engine(model, {.kernels = kernels,
                                   .context = 1024,
                                   .threads = threads,
                                   .batch = 128,
                                   .whole_sequence_records = whole});
    }

    model::Model model{model_file(GetParam())};
    Tokens prompt = random_prompt(300, 1);
    Tokens other = random_prompt(300, 2);
};

using ExactEngine = OnModel;

TEST_P(ExactEngine, GivesTheSameBitsInAnyBatchBesideAnyNeighbour) {
    const Logits whole = Sequence(*start(Kernels::exact), 0, prompt).prefill();
    const auto engine = start(Kernels::exact, 3);
    ASSERT_TRUE(engine->traits().exact);
    EXPECT_EQ(Sequence(*engine, 3, prompt).prefill(SIZE_MAX, 1), whole);

    Sequence ours(*engine, 1, prompt);
    Sequence neighbour(*engine, 2, random_prompt(700, 2));
    std::mt19937 random(1);
    Logits mixed;
    while (ours.left() > 0) {
        const size_t count = 1 + random() % 40;
        mixed.assign_range(
            engine->decode({{neighbour.next(random() % 2 == 0 ? count : 1), ours.next(count)}})[1].logits);
    }
    EXPECT_EQ(mixed, whole);
}

TEST_P(ExactEngine, TakesABatchOfAnySizeWithTheSameBits) {
    const Tokens tokens = random_prompt(1000, 1);
    const auto engine = make_engine(model, {.kernels = Kernels::exact, .context = 1024, .batch = 500});
    ASSERT_EQ(engine->traits().batch, 500);
    EXPECT_EQ(Sequence(*engine, 0, tokens).prefill(SIZE_MAX, 500),
              Sequence(*start(Kernels::exact), 0, tokens).prefill());
}

TEST_P(ExactEngine, GivesTheSameBitsOnEveryTargetWithFma) {
    const Logits best = Sequence(*start(Kernels::exact), 0, prompt).prefill();
    for (const std::string& name : kernels::available_targets()) {
        kernels::select_target(name);
        if (kernels::current_target().has_fma) {
            EXPECT_EQ(Sequence(*start(Kernels::exact), 0, prompt).prefill(), best) << name;
        }
    }
    kernels::select_target(kernels::available_targets().front());
}

INSTANTIATE_TEST_SUITE_P(, ExactEngine,
                         testing::Values("llama", "llama-q4_1", "mistral", "qwen3", "phi2", "bloom",
                                         "qwen3-moe", "gpt-oss", "gemma2", "gemma4", "lfm2-window", "qwen35",
                                         "granite-hybrid", "mamba2", "deepseek2", "rwkv7"));

/// With no GPU, the CPU's share is the whole graph.
class CpuShareOfAll : public OnModel {
protected:
    /// The logits after a prefill, and then after some tokens that are decoded beside another sequence.
    Logits run(Engine& engine) const {
        Sequence ours(engine, 1, prompt);
        Sequence neighbour(engine, 2, other);
        Logits logits = ours.prefill(295);
        neighbour.prefill(70);
        while (ours.left() > 0)
            logits.append_range(engine.decode({{ours.next(1), neighbour.next(1)}})[0].logits);
        return logits;
    }

    [[nodiscard]] std::unique_ptr<Engine> start_share(size_t threads) const {
        return make_llama_engine(model, {.context = 1024, .threads = threads, .batch = 128});
    }
};

TEST_P(CpuShareOfAll, AgreesWithTheExactEngineAndGivesTheSameBitsOnAnyThreads) {
    const auto shared = start_share(1);
    const auto library = start(Kernels::llama);
    const Logits logits = run(*shared);
    EXPECT_LT(largest_difference(logits, run(*start(Kernels::exact))), 0.05);
    EXPECT_EQ(logits, run(*start_share(3)));
    EXPECT_NE(logits, run(*library));
    EXPECT_NE(shared->traits().build, library->traits().build);
}

INSTANTIATE_TEST_SUITE_P(, CpuShareOfAll,
                         testing::Values("llama", "phi2", "bloom", "qwen3-moe", "gpt-oss", "gemma2", "gemma4",
                                         "lfm2-window", "qwen35", "mamba2", "deepseek2", "rwkv7"));

TEST(LatentAttention, APageHoldsEachLatentOnce) {
    const model::Model model(model_file("deepseek2"));
    constexpr size_t kGroups =
        size_t{2} * 64 * (96 + 32) / 32;  // Layers, tokens and elements, in groups of 32.
    for (const auto& [type, group_bytes] :
         {std::pair(KvType::f16, 64), {KvType::q8_0, 34}, {KvType::q4_0, 18}}) {
        const auto engine = make_engine(
            model, {.kernels = Kernels::exact, .context = 256, .key_type = type, .value_type = type});
        EXPECT_EQ(engine->kv_pool().shape().full.page_bytes(), kGroups * group_bytes);
    }
}

Logits logits_of(const std::string& name, Kernels kernels) {
    const model::Model model(model_file(name));
    return Sequence(*make_engine(model, {.kernels = kernels, .context = 1024}), 0, random_prompt(300, 1))
        .prefill();
}

// Caches travel between machines and versions, so the bits may change only with the revision. These models
// leave no arithmetic to llama.cpp.
TEST(Numerics, LogitsHaveTheHashOfTheirRevision) {
    const std::pair<int, std::string> golden{
        4, "800054f0961520d8d8adddcc8fb0cf396cf4363de534cf0f3631681e3d95c4c3"};
    size_t checked = 0;
    for (const std::string& target : kernels::available_targets()) {
        kernels::select_target(target);
        if (!kernels::current_target().has_fma) continue;
        Hasher hasher;
        for (const char* name : {"llama", "mistral", "qwen2", "qwen3", "phi2", "phi3", "gemma2", "lfm2"}) {
            const model::Model model(model_file(name));
            const auto engine =
                make_engine(model, {.kernels = Kernels::exact, .context = 1024, .threads = 2});
            Sequence sequence(*engine, 0, random_prompt(300, 1));
            for (const size_t count : {299, 1}) {
                const Logits logits = sequence.prefill(count);
                hasher.bytes(std::as_bytes(std::span(logits)));
            }
        }
        EXPECT_EQ(std::pair(kernels::kNumericsRevision, to_hex(hasher.finish())), golden)
            << "on " << target << ". If a kernel's result has changed, raise kNumericsRevision as well";
        ++checked;
    }
    kernels::select_target(kernels::available_targets().front());
    if (checked == 0) GTEST_SKIP() << "this machine has no fused multiply-add";
}

TEST(Rope, YarnAgreesWithLlamaCpp) {
    const Logits yarn = logits_of("llama-yarn", Kernels::exact);
    EXPECT_LT(largest_difference(yarn, logits_of("llama-yarn", Kernels::llama)), 0.05);
    EXPECT_GT(largest_difference(yarn, logits_of("llama", Kernels::exact)), 0.2);
}

// Cache keys and slot files hold these strings, so their spelling must never change.
TEST(Identity, SettingsKeepTheSpellingOfNumbersAndStrings) {
    const model::Model model(model_file("llama"), {},
                             {.overrides = {{"custom.count", int64_t{7}},
                                            {"custom.flag", true},
                                            {"custom.large", 1e6},
                                            {"custom.small", 1e-4},
                                            {"custom.text", std::string("a \"b\"\x01")},
                                            {"tokenizer.ggml.add_bos_token", false}}});
    const auto engine = make_engine(
        model, {.context = 256, .threads = 1, .rope = {.frequency_base = 1e6F, .frequency_scale = 0.25F}});

    EXPECT_EQ(engine->traits().settings,
              "-ctk f16 -ctv f16 --rope-freq-base 1e+06 --rope-freq-scale 0.25"
              R"( --override-kv "custom.count=int:7" --override-kv "custom.flag=bool:true")"
              R"( --override-kv "custom.large=float:1e+06" --override-kv "custom.small=float:1e-04")"
              R"( --override-kv "custom.text=str:a \"b\"\u{1}")");
}

TEST(Identity, ATensorSplitKeepsTheSpellingOfNumbersAndStrings) {
    const model::TensorSplit split{.shares = {1e6F, 0.5F}, .exceptions = {{R"(blk\.1)", "CPU"}}};

    EXPECT_EQ(split.identity(), R"(split=1 shares=[1e+06, 0.5] main=0 host=true "blk\\.1"=CPU)");
}

/// What holds for every engine. llama.cpp's rounding depends on where cells lie in its pool.
class Contract : public OnModel {
protected:
    template <class Check>
    void on_every_engine(const Check& check) {
        for (const auto& [kernels, whole] :
             {std::pair(Kernels::exact, false), std::pair(Kernels::llama, false),
              std::pair(Kernels::llama, true)}) {
            const auto engine = start(kernels, 1, whole);
            SCOPED_TRACE(engine->traits().name + (whole ? ", whole" : ""));
            EXPECT_EQ(engine->traits().whole_sequence_checkpoints, whole);
            check(*engine, kernels == Kernels::exact ? 0.0F : 0.05F);
            EXPECT_EQ(engine->kv_pool().bytes_held(), 0);
        }
    }
};

TEST_P(Contract, RestoresIntoAFragmentedPool) {
    on_every_engine([&](Engine& engine, float tolerance) {
        const auto state_of = [&](const Tokens& tokens) {
            Sequence source(engine, 0, tokens);
            source.prefill(270);
            return std::pair{source.save(), source.prefill()};
        };
        const auto [saved, expected] = state_of(prompt);
        const kv::Prefix foreign = state_of(other).first;

        // Two sequences take cells in turn until the pool is nearly full, and one leaves.
        Sequence stays(engine, 1, random_prompt(500, 3));
        for (Sequence leaves(engine, 2, random_prompt(500, 4)); stays.left() > 0;)
            engine.decode({{stays.next(10), leaves.next(10)}});
        EXPECT_LE(largest_difference(Sequence(engine, 3, prompt, saved).prefill(), expected), tolerance);
        EXPECT_GT(largest_difference(Sequence(engine, 3, prompt, foreign).prefill(), expected), 0.2);
    });
}

TEST_P(Contract, AFailedRestoreLeavesItsSlotEmptyAndTheOthersAlone) {
    on_every_engine([&](Engine& engine, float tolerance) {
        if (engine.kv_pool().shape().opaque_bytes == 0) return;  // Pages have no form that could be refused.
        const Logits expected = Sequence(engine, 0, prompt).prefill();
        Sequence neighbour(engine, 1, prompt);
        neighbour.prefill(200);
        kv::Prefix cut = neighbour.save();
        auto checkpoint = std::make_shared<kv::Checkpoint>(*cut.checkpoint);
        checkpoint->opaque.resize(checkpoint->opaque.size() - 100);
        cut.checkpoint = checkpoint;

        EXPECT_THROW(engine.open(0, cut), Error);
        EXPECT_LE(largest_difference(neighbour.prefill(), expected), tolerance);
        EXPECT_LE(largest_difference(Sequence(engine, 0, prompt).prefill(), expected), tolerance);
    });
}

TEST_P(Contract, ACheckpointStopsGrowingPastTheWindow) {
    on_every_engine([&](Engine& engine, float /*tolerance*/) {
        Sequence sequence(engine, 0, random_prompt(1000, 1));
        const auto size_after = [&](size_t tokens) {
            sequence.prefill(tokens);
            const kv::CheckpointRef checkpoint = sequence.save().checkpoint;
            return checkpoint ? checkpoint->window.size() * engine.kv_pool().shape().window.page_bytes() +
                                    checkpoint->opaque.size()
                              : 0;
        };
        const size_t early = size_after(256);
        const size_t late = size_after(640);
        if (engine.traits().whole_sequence_checkpoints) {
            EXPECT_GE(late, early);
        } else {
            EXPECT_EQ(late, early);
            EXPECT_EQ(late == 0, std::string_view(GetParam()) == "llama");
        }
    });
}

INSTANTIATE_TEST_SUITE_P(, Contract,
                         testing::Values("llama", "gemma3", "gemma4", "lfm2", "lfm2-window", "qwen35",
                                         "granite-hybrid", "mamba2"));

}  // namespace
}  // namespace reprise::engine
