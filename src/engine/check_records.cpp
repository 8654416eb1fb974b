#include "engine/check_records.h"

#include <fmt/format.h>

#include <optional>
#include <string>

#include "base/error.h"
#include "base/key.h"
#include "base/log.h"
#include "base/os/line_file.h"
#include "base/os/loaded_code.h"
#include "base/os/pinned_file.h"
#include "model/llama/backend.h"

// A record is a line of text: one of these words, and the details.
namespace reprise::engine {
namespace {

constexpr std::string_view kPassed = "passed: ";
constexpr std::string_view kFailed = "failed: ";

std::string record_name(const model::Model& model, std::string_view subject) {
    static const Key program = code_digest(kPassed.data());
    Hasher hasher;
    for (PinnedFile* file : model.files()) hasher.value(file->digest());
    return to_hex(hasher.value(program).text(model::llama_build()).text(subject).finish());
}

std::optional<CheckResult> read_record(const std::filesystem::path& path) {
    const std::string text = read_line_file(path);
    if (!text.starts_with(kPassed) && !text.starts_with(kFailed)) return std::nullopt;
    return CheckResult{
        .status = text.starts_with(kPassed) ? CheckResult::Status::passed : CheckResult::Status::failed,
        .details = text.substr(kPassed.size())};
}

void write_record(const std::filesystem::path& path, const CheckResult& result) try {
    const bool has_passed = result.status == CheckResult::Status::passed;
    write_line_file(path, fmt::format("{}{}", has_passed ? kPassed : kFailed, result.details));
} catch (const Error& error) {
    log::debug("the self-check will run again: {}", error.what());
}

}  // namespace

CheckResult check_once(const std::filesystem::path& folder, const model::Model& model,
                       std::string_view subject, const std::function<CheckResult()>& check) {
    const std::filesystem::path path = folder.empty() ? folder : folder / record_name(model, subject);
    if (std::optional<CheckResult> known = path.empty() ? std::nullopt : read_record(path))
        return *std::move(known);

    log::info("self-check: {} models are untested on this build of llama.cpp", model.architecture());
    CheckResult result = check();
    if (result.status == CheckResult::Status::passed) log::info("self-check passed: {}", result.details);
    if (result.status == CheckResult::Status::skipped) log::info("self-check skipped: {}", result.details);
    const bool is_final =
        result.status == CheckResult::Status::passed || result.status == CheckResult::Status::failed;
    if (is_final && !path.empty()) write_record(path, result);
    return result;
}

}  // namespace reprise::engine
