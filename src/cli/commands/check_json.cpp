#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "cli/commands/check_report.h"
#include "cli/terminal/terminal.h"
#include "server/http/json.h"
#include "server/reply_parts.h"

namespace reprise::cli {
namespace {

using server::Json;

Json text_or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json setup_json(const check::Setup& setup) {
    return {{"build", server::build_name()},
            {"llama_build", setup.llama_build},
            {"model", setup.model},
            {"architecture", setup.architecture},
            {"parameters", setup.parameters},
            {"weight_bytes", setup.weight_bytes},
            {"draft_model", text_or_null(setup.draft_model)},
            {"lora_adapters", setup.adapters},
            {"engine", setup.engine.engine},
            {"devices", setup.placement},
            {"context", setup.engine.total_context},
            {"slots", setup.engine.slots},
            {"prefix_grid", setup.engine.prefix_grid},
            {"promise", setup.engine.promise()}};
}

Json trial_json(const check::Trial& trial) {
    constexpr std::array kStatuses{"passed", "failed", "skipped"};
    const std::optional<check::Agreement>& agreement = trial.agreement;
    return {{"name", trial.name},
            {"title", trial.title},
            {"status", kStatuses.at(std::to_underlying(trial.status))},
            {"reason", text_or_null(trial.reason)},
            {"promises_bits", trial.promises_bits},
            {"same_bits", agreement ? Json(agreement->has_same_bits) : Json()},
            {"largest_difference", agreement ? Json(agreement->largest_difference) : Json()},
            {"prompt_tokens", trial.prompt_tokens},
            {"reused_tokens", trial.reused_tokens},
            {"expected_tokens", trial.expected_tokens},
            {"source", name(trial.source)}};
}

Json speed_json(const std::optional<check::Speed>& speed) {
    if (!speed) return nullptr;
    return {{"tokens_per_second", speed->tokens_per_second()},
            {"tokens", speed->tokens},
            {"seconds", speed->seconds}};
}

Json speeds_json(const check::Speeds& speeds) {
    return {{"prefill", speed_json(speeds.prefill)},
            {"decode", speed_json(speeds.decode)},
            {"restore_from_ram", speed_json(speeds.restore_from_ram)},
            {"restore_from_disk", speed_json(speeds.restore_from_disk)},
            {"embedding", speed_json(speeds.embedding)}};
}

Json memory_json(const check::MemoryUse& memory) {
    Json gpus = Json::array();
    for (const check::GpuUse& gpu : memory.gpus) {
        gpus.push_back({{"name", gpu.name},
                        {"description", gpu.description},
                        {"taken_bytes", gpu.taken_bytes},
                        {"free_bytes", gpu.free_bytes},
                        {"total_bytes", gpu.total_bytes}});
    }
    return {{"peak_bytes", memory.peak_bytes},
            {"token_bytes", memory.token_bytes},
            {"checkpoint_bytes", memory.checkpoint_bytes},
            {"gpus", std::move(gpus)}};
}

}  // namespace

void print_report_json(const check::Report& report) {
    Json trials = Json::array();
    for (const check::Trial& trial : report.trials) trials.push_back(trial_json(trial));
    using enum check::Trial::Status;
    print_line(server::to_text({{"ok", report.count(failed) == 0},
                                {"failed", report.count(failed)},
                                {"skipped", report.count(skipped)},
                                {"setup", setup_json(report.setup)},
                                {"trials", std::move(trials)},
                                {"speeds", speeds_json(report.speeds)},
                                {"memory", memory_json(report.memory)},
                                {"notes", report.notes},
                                {"seconds", report.seconds}}));
}

}  // namespace reprise::cli
