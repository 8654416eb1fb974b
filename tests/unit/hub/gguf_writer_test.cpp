#include "hub/convert/gguf_writer.h"

#include <gguf.h>

#include <cmath>
#include <limits>
#include <memory>

#include "hub/support.h"
#include "temp_dir.h"

namespace reprise::hub {
namespace {

using testing::ElementsAre;

class GgufWriterTest : public testing::Test {
protected:
    StoredTensor store(const std::vector<float>& values, std::vector<uint64_t> shape) {
        const auto path = folder_.path() / std::to_string(++files_);
        SharedFile(path).append(std::as_bytes(std::span(values)));
        return {.file = path, .type = GGML_TYPE_F32, .shape = std::move(shape), .offset = 0};
    }

    /// Writes `tensors`, and reads the last one back with ggml.
    std::vector<float> round_trip(const std::vector<PlannedTensor>& tensors, const HubOptions& options = {}) {
        const auto path = folder_.path() / std::to_string(++files_);
        SharedFile file(path);
        write_gguf({.tensors = tensors}, file, options);
        ggml_context* data = nullptr;
        gguf_free(gguf_init_from_file(path.c_str(), {.no_alloc = false, .ctx = &data}));
        const std::unique_ptr<ggml_context, void (*)(ggml_context*)> owner(data, ggml_free);
        if (data == nullptr) return {};
        const ggml_tensor* tensor = ggml_get_tensor(data, tensors.back().name.c_str());
        std::vector<float> values(static_cast<size_t>(ggml_nelements(tensor)));
        if (tensor->type == GGML_TYPE_F32) {
            std::copy_n(static_cast<const float*>(tensor->data), values.size(), values.begin());
        } else {
            ggml_get_type_traits(tensor->type)->to_float(tensor->data, values.data(), ggml_nelements(tensor));
        }
        return values;
    }

private:
    TempDir folder_;
    int files_ = 0;
};

std::vector<float> ramp(size_t count) {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i);
    return values;
}

TEST_F(GgufWriterTest, InterleavesTheHalvesOfEachHeadInABias) {
    EXPECT_THAT(round_trip({{.name = "odd", .values = ramp(3)},
                            {.name = "bias", .values = store(ramp(12), {12}), .rotary_rows = 6}}),
                ElementsAre(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11));
}

TEST_F(GgufWriterTest, KeepsHeadsWholeAcrossSlices) {
    constexpr size_t kRows = 6000;
    constexpr size_t kColumns = 1000;
    std::vector<HubProgress> reports;
    const std::vector<float> values = round_trip(
        {{.name = "q", .values = store(ramp(kRows * kColumns), {kRows, kColumns}), .rotary_rows = 6}},
        {.on_progress = [&](const HubProgress& progress) { reports.push_back(progress); }});
    ASSERT_EQ(values.size(), kRows * kColumns);
    const std::vector<size_t> order{0, 3, 1, 4, 2, 5};
    for (size_t row = 0; row < kRows; ++row) {
        ASSERT_EQ(values[row * kColumns + 7], (row - row % 6 + order[row % 6]) * kColumns + 7) << row;
    }
    ASSERT_GT(reports.size(), 1);
    EXPECT_EQ(reports.back().done, reports.back().total);
}

TEST_F(GgufWriterTest, EveryTypeKeepsValuesWithinItsPrecision) {
    const std::vector<float> values = ramp(512);
    const std::vector<std::pair<ggml_type, int>> bits{
        {GGML_TYPE_F16, 11}, {GGML_TYPE_BF16, 8}, {GGML_TYPE_Q8_0, 7}, {GGML_TYPE_Q6_K, 5},
        {GGML_TYPE_Q5_K, 4}, {GGML_TYPE_Q5_0, 4}, {GGML_TYPE_Q4_K, 3}, {GGML_TYPE_Q4_0, 3}};
    for (const auto& [type, precision] : bits) {
        EXPECT_THAT(round_trip({{.name = "w", .type = type, .values = store(values, {2, 256})}}),
                    testing::Pointwise(testing::FloatNear(std::ldexp(512.0F, -precision)), values))
            << ggml_type_name(type);
    }
}

TEST_F(GgufWriterTest, RefusesAWeightThatTheTypeCannotHold) {
    const auto write = [&](ggml_type type, float weight) {
        return round_trip({{.name = "w", .type = type, .values = store({weight}, {1, 1})}});
    };
    EXPECT_THAT(write(GGML_TYPE_BF16, 131072), ElementsAre(131072));
    EXPECT_THAT([&] { write(GGML_TYPE_F16, 131072); }, fails_with("import it as BF16"));
    EXPECT_THAT([&] { write(GGML_TYPE_F32, std::numeric_limits<float>::quiet_NaN()); },
                fails_with("damaged"));
}

}  // namespace
}  // namespace reprise::hub
