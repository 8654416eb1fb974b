#include "hub/convert/llama_architecture.h"

#include <fmt/format.h>

#include "hub/support.h"

namespace reprise::hub {
namespace {

/// A config with these fields added. A later field replaces an earlier one of its name.
LlamaConfig parse(std::string_view fields) {
    return LlamaConfig::parse(JsonField::parse(
        fmt::format(R"({{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 256, "vocab_size": 100,
                         "intermediate_size": 512, "num_attention_heads": 4, {}}})",
                    fields),
        "config.json"));
}

TEST(LlamaConfig, HeadsFollowFromTheWidthUnlessGiven) {
    EXPECT_EQ(parse(R"("head_dim": null)").head_size, 64);
    EXPECT_EQ(parse(R"("head_dim": 128)").head_size, 128);
    EXPECT_EQ(parse(R"("head_dim": 128)").kv_heads, 4);
}

TEST(LlamaConfig, ReadsRopeInItsOldAndNewForms) {
    for (const char* fields :
         {R"("rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 4})",
          R"("rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 5e5})"}) {
        EXPECT_EQ(parse(fields).rope_base, 5e5);
        EXPECT_EQ(parse(fields).rope_linear_factor, 4);
    }
    EXPECT_EQ(parse(R"("rope_scaling": null)").rope_base, 10000);
}

TEST(LlamaConfig, Llama3SlowsOnlyTheLowFrequencies) {
    const std::vector<float> divisors = parse(R"("rope_theta": 5e5, "rope_scaling": {"rope_type": "llama3",
        "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})")
                                            .rope_divisors;
    ASSERT_EQ(divisors.size(), 32);
    EXPECT_EQ(divisors[14], 1);
    EXPECT_NEAR(divisors[16], 3.292, 1e-3);
    EXPECT_EQ(divisors[18], 32);
}

TEST(LlamaConfig, RefusesByNameWhatItCannotHonour) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"("architectures": ["GemmaForCausalLM"])", R"(architectures[0] is "GemmaForCausalLM")"},
        {R"("model_type": "qwen2")", R"(model_type is "qwen2")"},
        {R"("hidden_act": "gelu")", R"(hidden_act is "gelu")"},
        {R"("rope_scaling": {"rope_type": "yarn"})", R"(rope_scaling.rope_type is "yarn")"},
        {R"("rope_scaling": {"factor": 2})", "rope_scaling.factor is 2"},
        {R"("rope_scaling": {"type": "linear"})", "rope_scaling.factor is missing"},
        {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
        {R"("quantization_config": {"bits": 4})", "quantization_config is set"},
        {R"("auto_map": {"AutoModelForCausalLM": "own.Model"})", "own.Model"},
        {R"("num_attention_heads": 0)", "num_attention_heads is 0"},
        {R"("num_key_value_heads": 3)", "num_key_value_heads is 3"},
        {R"("hidden_size": "wide")", R"(hidden_size is "wide")"},
    };
    for (const auto& [fields, message] : cases) EXPECT_THAT([&] { parse(fields); }, fails_with(message));
}

}  // namespace
}  // namespace reprise::hub
