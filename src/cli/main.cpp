#include <fmt/format.h>

#include <cstdlib>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/os/process_memory.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/flags/command_line.h"
#include "cli/signals.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"
#include "model/llama/backend.h"

namespace reprise::cli {
namespace {

void start_log(const Options& options) {
    log::Style style = options.log_style;
    if (!style.colors && !wants_colors()) style.colors = false;
    log::set_style(style);
    log::set_level(options.log_level.value_or(options.command == Command::serve ? log::Level::info
                                                                                : log::Level::warning));
    if (!options.log_file.empty()) log::copy_to(options.log_file);
}

int run(std::span<const std::string> arguments) {
    const std::optional<Options> options = parse_command_line(arguments);
    if (!options) return 0;
    start_log(*options);
    for (const std::string& warning : options->warnings) log::warning("{}", warning);
    if (!options->hub_token.empty())
        setenv("HF_TOKEN", options->hub_token.c_str(), /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
    if (options->lists_devices) {
        fmt::print("{}", model::describe_devices());
        return 0;
    }
    try {
        return info_of(options->command).run(*options);
    } catch (const Error&) {
        if (stop_signal() == 0) throw;
        remark("Stopped. What has been read is kept, and the next run goes on from there.");
        return status_after_signal();
    }
}

}  // namespace
}  // namespace reprise::cli

int main(int argc, char** argv) {
    reprise::conserve_address_space();
    reprise::model::set_llama_environment();
    namespace cli = reprise::cli;
    cli::LineEditor::set_environment();
    cli::ignore_write_signals();
    try {
        return cli::run(std::vector<std::string>(argv + 1, argv + argc));
    } catch (const std::exception& failure) {
        reprise::log::error("{}", failure.what());
        const auto* known = dynamic_cast<const reprise::Error*>(&failure);
        return cli::exit_status(known != nullptr ? known->kind() : reprise::ErrorKind::internal);
    }
}
