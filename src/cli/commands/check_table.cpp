#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/printable.h"
#include "cli/commands/check_report.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

using check::Trial;

void print_labelled(std::string_view label, std::string_view text) {
    print(fmt::format("{:<10}", label), TextStyle::bold);
    print_line(escape_controls(text));
}

std::string parameters_text(uint64_t count) {
    const auto millions = static_cast<double>(count) / 1e6;
    return millions < 1000 ? fmt::format("{:.3g}M", millions) : fmt::format("{:.1f}B", millions / 1000);
}

std::string_view promise_text(const scheduler::EngineProperties& engine) {
    if (engine.exact) return "every request gets a cold run's bits, also in a crowd";
    return engine.prefix_grid > 0 ? "a request that runs alone gets a cold run's bits"
                                  : "answers may differ from a cold run's by rounding";
}

void print_setup(const check::Setup& setup) {
    const scheduler::EngineProperties& engine = setup.engine;
    print_labelled("Model", fmt::format("{} ({}, {} parameters, {})", setup.model, setup.architecture,
                                        parameters_text(setup.parameters), size_text(setup.weight_bytes)));
    if (engine.has_draft)
        print_labelled("Draft", setup.draft_model.empty() ? "its MTP head" : setup.draft_model);
    if (setup.adapters > 0) print_labelled("LoRA", counted(setup.adapters, "adapter"));
    print_labelled("Engine", fmt::format("{}, on {}", engine.engine, setup.placement));
    print_labelled("llama.cpp", setup.llama_build);
    std::string context = counted(engine.total_context, "token");
    if (engine.slots > 0) context += ", " + counted(engine.slots, "slot");
    if (engine.prefix_grid > 0) context += fmt::format(", a prefix grid of {}", engine.prefix_grid);
    print_labelled("Context", context);
    print_labelled("Promise", fmt::format("{}: {}", engine.promise(), promise_text(engine)));
}

std::string trial_columns(std::string_view title, std::string_view reused, std::string_view source,
                          std::string_view agreement) {
    return fmt::format("{:<30}{:>14}  {:<6}{:<18}", title, reused, source, agreement);
}

std::string agreement_text(const Trial& trial, const check::Agreement& agreement) {
    const std::string text =
        agreement.has_same_bits ? "same bits" : fmt::format("off by {:.2g}", agreement.largest_difference);
    return trial.promises_bits ? text : text + " *";
}

void print_trial(const Trial& trial) {
    if (trial.status == Trial::Status::skipped) {
        print(fmt::format("{:<30}", trial.title));
        print_line("skipped: " + trial.reason, TextStyle::faint);
        return;
    }
    print(trial_columns(trial.title, fmt::format("{} of {}", trial.reused_tokens, trial.prompt_tokens),
                        trial.reused_tokens > 0 ? name(trial.source) : "",
                        trial.agreement ? agreement_text(trial, *trial.agreement) : ""));
    if (trial.status == Trial::Status::passed) {
        print_line("ok", TextStyle::fresh);
    } else {
        print_line("FAILED", TextStyle::gone);
        print_line("  " + escape_controls(trial.reason), TextStyle::gone);
    }
}

void print_trials(const std::vector<Trial>& trials) {
    print_line(trial_columns("Trial", "Tokens reused", "From", "Against cold") + "Result", TextStyle::bold);
    bool has_unpromised = false;
    for (const Trial& trial : trials) {
        print_trial(trial);
        if (!trial.promises_bits && trial.agreement && trial.status != Trial::Status::skipped)
            has_unpromised = true;
    }
    if (has_unpromised)
        print_line("* This engine does not promise the same bits here, so rounding passes.",
                   TextStyle::faint);
}

void print_speed(std::string_view label, const std::optional<check::Speed>& speed,
                 std::string_view from = "") {
    if (!speed) return;
    const double rate = speed->tokens_per_second();
    const std::string rate_text =
        rate < 100 ? fmt::format("{:.1f}", rate) : fmt::format("{}", fmt::group_digits(std::llround(rate)));
    const std::string time = speed->seconds < 1 ? fmt::format("{:.1f} ms", 1000 * speed->seconds)
                                                : fmt::format("{:.1f} s", speed->seconds);
    print_labelled(label, fmt::format("{:>10} tokens/s{:<11}({} in {})", rate_text, from,
                                      counted(speed->tokens, "token"), time));
}

void print_speeds(const check::Speeds& speeds) {
    print_speed("Prefill", speeds.prefill);
    print_speed("Decode", speeds.decode);
    print_speed("Restore", speeds.restore_from_ram, " from RAM");
    print_speed("Restore", speeds.restore_from_disk, " from disk");
    print_speed("Embedding", speeds.embedding);
}

void print_memory(const check::MemoryUse& memory) {
    print_labelled("Memory", size_text(memory.peak_bytes) + " at the peak, with mapped weights");
    std::vector<std::string> state;
    if (memory.token_bytes > 0) state.push_back(size_text(memory.token_bytes) + " a token");
    if (memory.checkpoint_bytes > 0) state.push_back(size_text(memory.checkpoint_bytes) + " a checkpoint");
    if (!state.empty()) print_labelled("State", joined(state, ", and "));
    for (const check::GpuUse& gpu : memory.gpus) {
        print_labelled(gpu.name,
                       fmt::format("{} taken, {} of {} free ({})", size_text(gpu.taken_bytes),
                                   size_text(gpu.free_bytes), size_text(gpu.total_bytes), gpu.description));
    }
}

void print_verdict(const check::Report& report) {
    const size_t failed = report.count(Trial::Status::failed);
    const size_t skipped = report.count(Trial::Status::skipped);
    const std::string of_all = counted(report.trials.size(), "trial");
    std::string text = failed > 0 ? fmt::format("{} of {} FAILED", failed, of_all)
                                  : fmt::format("{} of {} passed", report.trials.size() - skipped, of_all);
    if (skipped > 0) text += fmt::format(", and {} {} skipped", skipped, skipped == 1 ? "was" : "were");
    const TextStyle style_if_passed = skipped > 0 ? TextStyle::bold : TextStyle::fresh;
    print_line(fmt::format("{}, in {:.1f} s.", text, report.seconds),
               failed > 0 ? TextStyle::gone : style_if_passed);
}

}  // namespace

void print_report(const check::Report& report) {
    print_setup(report.setup);
    print("\n");
    print_trials(report.trials);
    print("\n");
    print_speeds(report.speeds);
    print_memory(report.memory);
    print("\n");
    for (const std::string& note : report.notes) print_line(note);
    print_verdict(report);
}

}  // namespace reprise::cli
