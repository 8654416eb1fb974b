#include "app/models/trial_load.h"

#include <fmt/format.h>

#include <chrono>
#include <string>

#include "app/devices/memory_meter.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/fork.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/backend.h"

namespace reprise::app {
namespace {

constexpr std::chrono::seconds kTrialTimeout{30};

/// The copy answers with one of these, and then a ModelRole and the size of the weights, or an ErrorKind and
/// its message.
constexpr char kTrialPassed = '+';
constexpr char kTrialFailed = '-';

ModelRole role_of(const model::Model& model) {
    if (model::has_classifier(model)) return ModelRole::reranks;
    // A decoder that was trained for embeddings says how they are pooled.
    const bool pools = model.metadata(model.architecture() + ".pooling_type").value_or("0") != "0";
    return pools || !engine::generates_text(model) ? ModelRole::embeds : ModelRole::generates;
}

MemoryMeter load_dry(const std::filesystem::path& file, const ModelOptions& options) {
    return {file, options.loading, nullptr, {}, {.kernels = engine::Kernels::llama}, /*embeds=*/false};
}

Trial describe_trial(const model::Model& model) {
    return {.role = role_of(model), .weight_bytes = model.weight_bytes()};
}

Trial load_and_plan(const std::filesystem::path& file, const ModelOptions& options) {
    MemoryMeter meter = load_dry(file, options);
    try {
        meter.measure({.context = model::kCellPadding});
    } catch (const Error& failure) {
        // Only a crash counts here, since the model will run with other settings.
        log::debug("a trial load planned no graph: {}", failure.what());
    }
    return describe_trial(meter.model());
}

}  // namespace

Trial trial_load(const std::filesystem::path& file, const ModelOptions& options) {
    model::init_llama();
    const ForkResult result = run_in_fork(kTrialTimeout, [&] {
        model::prepare_for_abort();
        try {
            const Trial trial = load_and_plan(file, options);
            return fmt::format("{}{}{}", kTrialPassed, static_cast<char>(trial.role), trial.weight_bytes);
        } catch (const Error& failure) {
            return std::string{kTrialFailed, static_cast<char>(failure.kind())} + failure.what();
        }
    });
    switch (result.status) {
        case ForkResult::Status::returned:
            if (result.text[0] == kTrialFailed)
                throw Error(static_cast<ErrorKind>(result.text[1]), result.text.substr(2));
            return {.role = static_cast<ModelRole>(result.text[1]),
                    .weight_bytes = std::stoull(result.text.substr(2))};
        case ForkResult::Status::crashed:
            throw Error(ErrorKind::invalid,
                        fmt::format("llama.cpp tried to load {}, and {}: download the file again",
                                    file.string(), result.text));
        case ForkResult::Status::stopped:
            break;
    }
    log::debug("a trial load did not end: {}", result.text);
    return describe_trial(load_dry(file, options).model());
}

}  // namespace reprise::app
