#include "engine/self_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/fork.h"
#include "base/os/pinned_file.h"
#include "engine/cpu_share.h"
#include "engine/deviation.h"
#include "engine/engines.h"
#include "engine/llama_context.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/backend.h"

namespace reprise::engine {
namespace {

using CheckStatus = CheckResult::Status;

/// Prose, because a trained model magnifies rounding on random tokens. The larger the model, the less of it:
/// llama.cpp's kernels may have been built without vector instructions.
Tokens check_prompt(const model::Model& model) {
    constexpr std::string_view kText =
        "The ferry left the harbour at seven, and the captain counted the lights on the shore until the fog "
        "hid them. Her brother had written twice that winter: first about the roof, and then about the "
        "house.";
    constexpr uint64_t kWork = 30'000'000'000;  // Parameters times tokens.
    const size_t count = std::clamp<uint64_t>(kWork / model.parameter_count(), 8, 40);
    Tokens tokens;
    try {
        tokens = model.vocabulary().tokenize_prompt(kText, {});
    } catch (const Error&) {
        tokens.clear();  // A model that cannot spell it gets arbitrary tokens.
    }
    while (tokens.size() < count)
        tokens.push_back(static_cast<Token>(tokens.size() * 37 % model.vocabulary().size()));
    tokens.resize(std::min(count, model.trained_context()));
    return tokens;
}

void append_logit_rows(LogitRows& rows, std::span<const float> logits, size_t count) {
    const size_t size = logits.size() / count;
    for (size_t i = 0; i < count; ++i) rows.emplace_back(std::from_range, logits.subspan(i * size, size));
}

/// A sequence in slot 0, which keeps the logits of every token.
class CheckedSequence {
public:
    explicit CheckedSequence(Engine& engine, const kv::Prefix& prefix = {})
        : engine_(engine), table_(engine.open(0, prefix)) {}
    CheckedSequence(const CheckedSequence&) = delete;
    CheckedSequence& operator=(const CheckedSequence&) = delete;
    ~CheckedSequence() { engine_.close(0); }

    /// Decodes the first of `tokens` alone, as that takes other paths than a prefill does.
    void step_and_prefill(TokenSpan tokens) {
        prefill(tokens.first(1));
        prefill(tokens.subspan(1));
    }

    void prefill(TokenSpan tokens) {
        while (!tokens.empty()) {
            const size_t count = std::min(tokens.size(), engine_.traits().batch);
            const DecodeInput input{.slot = 0,
                                    .table = &table_,
                                    .tokens = tokens.first(count),
                                    .wants_logits = true,
                                    .earlier_logits = count - 1};
            const DecodeOutput output = engine_.decode({&input, 1}).front();
            if (!output.is_finite) throw Error(ErrorKind::internal, kNotFinite);
            append_logit_rows(logits_, output.logits, count);
            tokens = tokens.subspan(count);
        }
    }

    /// A copy, so that the engine must restore it and cannot take it for state that it still has.
    [[nodiscard]] kv::Prefix save() {
        engine_.sync_to_host(0, table_);
        kv::Prefix prefix{.length = table_.length()};
        for (const kv::Page& page : table_.full())
            prefix.pages.push_back(engine_.kv_pool().full().copy(page, kv::kPageTokens));
        if (engine_.kv_pool().shape().needs_checkpoints())
            prefix.checkpoint = std::make_shared<kv::Checkpoint>(*engine_.checkpoint(0, table_));
        return prefix;
    }

    [[nodiscard]] const LogitRows& logits() const { return logits_; }

private:
    Engine& engine_;
    kv::PageTable table_;
    LogitRows logits_;
};

/// The logits of a whole prompt, and those of its second half after the first came from the cache.
struct ColdAndCached {
    LogitRows cold;
    LogitRows cached;

    [[nodiscard]] std::span<const std::vector<float>> cold_half() const {
        return std::span(cold).last(cached.size());
    }
};

ColdAndCached run_cold_and_cached(Engine& engine, TokenSpan prompt) {
    const size_t half = prompt.size() / 2;
    ColdAndCached logits;
    kv::Prefix prefix;
    {
        CheckedSequence cold(engine);
        cold.prefill(prompt.first(half));
        prefix = cold.save();
        // Only an exact engine may be batched differently from the cached run.
        engine.traits().exact ? cold.prefill(prompt.subspan(half))
                              : cold.step_and_prefill(prompt.subspan(half));
        logits.cold = cold.logits();
    }
    // Overwrites what a restore might otherwise find still in place.
    CheckedSequence(engine).prefill(prompt.last(half));
    CheckedSequence cached(engine, prefix);
    cached.step_and_prefill(prompt.subspan(half));
    logits.cached = cached.logits();
    return logits;
}

CheckResult judge_cached(const ColdAndCached& logits, bool is_exact) {
    if (std::ranges::equal(logits.cached, logits.cold_half()))
        return {.status = CheckStatus::passed, .details = "cached logits equal cold ones"};
    const double distance = deviation(logits.cached, logits.cold_half());
    return {.status = !is_exact && distance <= kMaxDeviation ? CheckStatus::passed : CheckStatus::failed,
            .details = fmt::format("cached logits deviate from cold ones by {:.2g}", distance)};
}

/// What a plain context of llama.cpp computes: with none of our code, unless a CpuShare is needed.
LogitRows context_logits(const model::Model& model, EngineOptions options, TokenSpan prompt) {
    // Its threads spin while they wait, which on a busy machine would take a small model longer than the
    // work.
    constexpr uint64_t kParametersPerThread = 100'000'000;
    options.threads =
        std::clamp<uint64_t>(model.parameter_count() / kParametersPerThread, 1, options.threads);
    options.batch_threads = options.threads;
    options.batch = prompt.size();
    llama_context_params parameters = LlamaContext::parameters(options);
    parameters.n_ctx = static_cast<uint32_t>(options.context);
    parameters.n_seq_max = static_cast<uint32_t>(options.slots);
    CpuShare cpu_share(model, options);
    cpu_share.adjust(parameters);
    LlamaContext context(model, parameters);
    std::vector<float> logits;
    cpu_share.run([&] {
        context.decode({{{.sequence = 0,
                          .position = 0,
                          .tokens = prompt,
                          .logits = &logits,
                          .outputs = prompt.size()}}});
    });
    LogitRows rows;
    append_logit_rows(rows, logits, prompt.size());
    return rows;
}

LogitRows reference_logits(const model::Model& model, EngineOptions options, TokenSpan prompt) {
    options.kernels = Kernels::llama;
    return context_logits(model, options, prompt);
}

bool is_not_finite(const Error& error) {
    return std::string_view(error.what()) == kNotFinite;
}

bool has_nan(std::span<const float> logits) {
    return std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); });
}

/// How far llama.cpp's own logits move if its KV cache is rounded to 8 bits, which is how activations are
/// rounded too. Some models magnify that past kMaxDeviation.
double rounding_noise(const model::Model& model, EngineOptions options, TokenSpan prompt,
                      const LogitRows& expected) {
    options.key_type = options.value_type = KvType::bf16;
    const double noise = deviation(reference_logits(model, options, prompt), expected);
    return std::isfinite(noise) ? noise : 0;
}

CheckResult judge_kernels(const model::Model& model, const EngineOptions& options, const LogitRows& found,
                          const LogitRows& expected) {
    const double distance = deviation(found, expected);
    const bool is_rounding = distance <= kMaxDeviation ||
                             distance <= 2 * rounding_noise(model, options, check_prompt(model), expected);
    return {.status = is_rounding ? CheckStatus::passed : CheckStatus::failed,
            .details = fmt::format("its logits deviate from llama.cpp's by {:.2g}", distance)};
}

CheckResult judge_exact(const model::Model& model, const EngineOptions& options, Engine& engine,
                        const LogitRows& expected) try {
    const ColdAndCached logits = run_cold_and_cached(engine, check_prompt(model));
    CheckResult cold = judge_kernels(model, options, logits.cold, expected);
    if (cold.status == CheckStatus::failed) return cold;
    CheckResult result = judge_cached(logits, engine.traits().exact);
    result.details = fmt::format("{}, and {}", cold.details, result.details);
    return result;
} catch (const Error& error) {
    if (!is_not_finite(error)) throw;
    return {.status = CheckStatus::failed, .details = "its logits are not finite, and llama.cpp's are"};
}

CheckResult compare_exact_engine(const model::Model& model, const EngineOptions& options) {
    const std::unique_ptr<Engine> engine = make_exact_engine(model, options);
    const LogitRows expected = reference_logits(model, options, check_prompt(model));
    if (std::ranges::any_of(expected, has_nan))
        return {.status = CheckStatus::skipped, .details = kNotFinite};
    return judge_exact(model, options, *engine, expected);
}

CheckResult compare_cpu_share(const model::Model& model, const EngineOptions& options) {
    const Tokens prompt = check_prompt(model);
    const LogitRows expected = reference_logits(model, options, prompt);
    if (std::ranges::any_of(expected, has_nan))
        return {.status = CheckStatus::skipped, .details = kNotFinite};
    return judge_kernels(model, options, context_logits(model, options, prompt), expected);
}

/// Other errors than `internal` ones are about the options, and numbers that are not finite about the file.
CheckResult run_catching(const std::function<CheckResult()>& check) try {
    return check();
} catch (const Error& error) {
    const bool is_fault = error.kind() == ErrorKind::internal && !is_not_finite(error);
    return {.status = is_fault ? CheckStatus::failed : CheckStatus::skipped, .details = error.what()};
}

CheckResult run_check(const model::Model& model, const std::function<CheckResult()>& check) {
    if (check_prompt(model).size() < 4)
        return {.status = CheckStatus::skipped, .details = "its context is too short"};
    if (model.is_on_device()) return run_catching(check);  // A GPU's driver does not survive a fork.

    // The copy would otherwise take the digests, and store them through this process's database connection.
    for (PinnedFile* file : model.files()) file->digest();
    constexpr uint64_t kSlowestBytesPerSecond = 20'000'000;
    const std::chrono::seconds timeout(60 + model.weight_bytes() / kSlowestBytesPerSecond);
    const ForkResult result = run_in_fork(timeout, [&] {
        model::prepare_for_abort();
        const CheckResult found = run_catching(check);
        return static_cast<char>(found.status) + found.details;
    });
    if (result.status == ForkResult::Status::returned)
        return {.status = static_cast<CheckStatus>(result.text.front()), .details = result.text.substr(1)};
    return {.status =
                result.status == ForkResult::Status::crashed ? CheckStatus::failed : CheckStatus::interrupted,
            .details = result.text};
}

/// Runs a check of our kernels, in the smallest context.
CheckResult check_kernels(const model::Model& model, EngineOptions options,
                          CheckResult (*compare)(const model::Model&, const EngineOptions&)) {
    options.context = model::kCellPadding;
    options.max_non_causal_rows = 0;
    options.adapters = {};
    // Packing can take long and has its own messages, which the copy of the process would not log. But the
    // exact engine is likely to refuse sparse attention before it needs a weight.
    if (!model::has_sparse_attention(model)) model.restore_weights();
    CheckResult result = run_check(model, [&] { return compare(model, options); });
    if (!result.allows_use()) model.release_weights();
    return result;
}

}  // namespace

CheckResult check_exact_engine(const model::Model& model, EngineOptions options) {
    return check_kernels(model, std::move(options), compare_exact_engine);
}

CheckResult check_cpu_share(const model::Model& model, EngineOptions options) {
    options.offloads_operations = false;  // The GPU would take the whole prompt.
    return check_kernels(model, std::move(options), compare_cpu_share);
}

CheckResult check_cached_state(const model::Model& model, Engine& engine) {
    return run_check(model, [&] {
        return judge_cached(run_cold_and_cached(engine, check_prompt(model)), engine.traits().exact);
    });
}

}  // namespace reprise::engine
