#include "kernels/attention.h"

#include <algorithm>

#include "kernels/every_target.h"

namespace reprise::kernels {
namespace {

using Side = BlockForm::Side;

struct Case {
    KvType type = KvType::f16;
    size_t key_size = 64;
    size_t value_size = 64;
    bool is_latent = false;
    size_t window = 1000;
    float soft_cap = 0;
    float slope = 0;
    std::optional<float> sink;
    double tolerance = 2e-3;  ///< Nearly all of it is the rounding of the KV type.
};

constexpr size_t kCachedTokens = 530;
constexpr size_t kFirstQuery = 490;  // The queries straddle a chunk's end.
constexpr size_t kQueries = kCachedTokens - kFirstQuery;

class Attention : public testing::TestWithParam<Case> {
protected:
    [[nodiscard]] static size_t first_seen(size_t token) {
        return token + 1 - std::min(token + 1, GetParam().window);
    }

    [[nodiscard]] Exact plain() const {
        const Case& test = GetParam();
        Exact out;
        for (size_t last = kFirstQuery; last < kCachedTokens; ++last) {
            Exact sums(test.value_size);
            double total = test.sink ? std::exp(*test.sink) : 0;
            for (size_t token = first_seen(last); token <= last; ++token) {
                double score = 0;
                for (size_t i = 0; i < test.key_size; ++i)
                    score +=
                        queries[(last - kFirstQuery) * test.key_size + i] * keys[token * test.key_size + i];
                if (test.soft_cap != 0) score = test.soft_cap * std::tanh(score / test.soft_cap);
                const double weight = std::exp(score - test.slope * static_cast<double>(last - token));
                total += weight;
                for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[token * sums.size() + i];
            }
            for (const double sum : sums) out.push_back(sum / total);
        }
        return out;
    }

    /// Takes `step` queries at a time. Cells that none of them may see are NaN, and such pages are absent.
    [[nodiscard]] Numbers attend(size_t step) const {
        const Case& test = GetParam();
        Head head{.key = {Side::key, test.type, test.key_size},
                  .value = {Side::value, test.type, test.value_size},
                  .soft_cap = test.soft_cap,
                  .is_latent = test.is_latent};
        head.value_offset = test.is_latent ? 0 : head.key.bytes();
        const size_t stride = partial_size(head.value);
        Numbers out(kQueries * test.value_size);
        for (size_t first = 0; first < kQueries; first += step) {
            const size_t count = std::min(step, kQueries - first);
            std::vector<std::vector<std::byte>> memory(kCachedTokens / kPageTokens + 1);
            std::vector<std::byte*> pages(memory.size());
            for (size_t token = first_seen(kFirstQuery + first); token < kFirstQuery + first + count;
                 ++token) {
                memory[token / kPageTokens].resize(head.key.bytes() + head.value.bytes(), std::byte{0xFF});
                std::byte* page = pages[token / kPageTokens] = memory[token / kPageTokens].data();
                write_cell(head.key, std::span(keys).subspan(token * test.key_size, test.key_size), page,
                           token % kPageTokens);
                if (test.is_latent) continue;
                write_cell(head.value, std::span(values).subspan(token * test.value_size, test.value_size),
                           page + head.value_offset, token % kPageTokens);
            }
            head.pages = pages;
            std::vector<Query> asked;
            for (size_t last = kFirstQuery + first; asked.size() < count; ++last)
                asked.push_back({first_seen(last), last, test.slope});
            Numbers vectors(std::from_range,
                            std::span(queries).subspan(first * test.key_size, count * test.key_size));
            for (float& element : vectors) element *= kQueryScale;

            Numbers scratch(attention_scratch_size(head, count));
            Numbers partials(count * stride);
            Numbers totals(count * stride);
            for (size_t chunk = 0; chunk * kChunkTokens < kCachedTokens; ++chunk) {
                attend_chunk(head, chunk, asked, vectors, scratch, partials);
                merge_partials(head.value, partials, totals);
            }
            for (size_t i = 0; i < count; ++i) {
                finish_attention(head.value, std::span(totals).subspan(i * stride, stride), test.sink,
                                 std::span(out).subspan((first + i) * test.value_size, test.value_size));
            }
        }
        return out;
    }

    [[nodiscard]] Numbers starts_of_keys() const {
        Numbers starts;
        for (size_t at = 0; at < keys.size(); at += GetParam().key_size)
            starts.append_range(std::span(keys).subspan(at, GetParam().value_size));
        return starts;
    }

    Numbers queries = random_numbers(kQueries * GetParam().key_size, 1, 0.2F);
    Numbers keys = random_numbers(kCachedTokens * GetParam().key_size, 2);
    Numbers values =
        GetParam().is_latent ? starts_of_keys() : random_numbers(kCachedTokens * GetParam().value_size, 3);
};

TEST_P(Attention, EqualsPlainLoopsInEveryBatch) {
    expect_on_every_target(plain(), GetParam().tolerance, [&] {
        const Numbers whole = attend(kQueries);
        for (const size_t step : {1, 5, 7}) EXPECT_TRUE(same_bits(attend(step), whole)) << step;
        return whole;
    });
}

INSTANTIATE_TEST_SUITE_P(
    , Attention,
    testing::Values(
        Case{}, Case{.key_size = 100, .value_size = 40}, Case{.key_size = 80, .value_size = 80},
        Case{.window = 3}, Case{.window = 250}, Case{.soft_cap = 2}, Case{.slope = 0.05F}, Case{.sink = 6},
        Case{.type = KvType::q8_0, .window = 250, .tolerance = 0.03},
        Case{.type = KvType::q4_0, .key_size = 96, .value_size = 32, .tolerance = 0.4},
        Case{.key_size = 576, .value_size = 512, .is_latent = true, .window = 60, .tolerance = 0.01},
        Case{.key_size = 100, .value_size = 72, .is_latent = true},
        Case{.type = KvType::q8_0,
             .key_size = 160,
             .value_size = 128,
             .is_latent = true,
             .window = 250,
             .tolerance = 0.06},
        Case{.type = KvType::q4_0, .key_size = 96, .value_size = 80, .is_latent = true, .tolerance = 0.4}));

TEST(KvBlock, RoundsToHalfAStep) {
    for (const Side side : {Side::key, Side::value}) {
        for (const auto& [type, tolerance] :
             {std::pair(KvType::f16, 5e-4), std::pair(KvType::q8_0, 0.5 / 127 + 5e-4),
              std::pair(KvType::q4_0, 0.5 / 8 + 5e-4)}) {
            const BlockForm form{side, type, 64};
            Numbers heads = random_numbers(kPageTokens * 64, 4, 0.4F);
            Exact expected(heads.size());
            for (size_t i = 0; i < heads.size(); ++i) {
                heads[i] = i % 32 == 3 ? -1 : std::clamp(heads[i], -0.9F, 0.9F);
                expected[side == Side::value ? i : i % 64 * kPageTokens + i / 64] = heads[i];
            }
            expect_on_every_target(expected, tolerance, [&] {
                std::vector<std::byte> block(form.bytes());
                for (size_t slot = 0; slot < kPageTokens; ++slot)
                    EXPECT_TRUE(
                        write_cell(form, std::span(heads).subspan(slot * 64, 64), block.data(), slot));
                Numbers out(heads.size());
                expand_block(form, block.data(), out);
                return out;
            });
        }
    }
}

TEST(KvBlock, ReportsWhatIsNotFinite) {
    const BlockForm form{Side::key, KvType::f16, 20};
    std::vector<std::byte> block(form.bytes());
    for (const float last : {1.0F, NAN, INFINITY, 1e6F}) {
        Numbers head(20, 1);
        head.back() = last;
        EXPECT_EQ(write_cell(form, head, block.data(), 0), last == 1);
    }
}

}  // namespace
}  // namespace reprise::kernels
