#include <exception>
#include <span>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "core/error.h"
#include "core/log.h"

namespace reprise::cli {
namespace {

int exit_status(Fault fault) {
    switch (fault) {
        case Fault::invalid:
            return 2;
        case Fault::not_found:
            return 3;
        case Fault::unsupported:
            return 4;
        case Fault::unavailable:
            return 5;
        case Fault::internal:
            break;
    }
    return 1;
}

int run(std::span<char*> words) {
    ignore_write_signals();
    const std::vector<std::string> arguments(std::from_range, words.subspan(1));
    const std::optional<Options> options = parse_command_line(arguments);
    if (!options) return 0;
    if (options->verbose) log::set_level(log::Level::debug);
    return options->command == Command::ask ? ask(*options) : serve(*options);
}

}  // namespace
}  // namespace reprise::cli

int main(int argc, char** argv) {
    using namespace reprise;
    try {
        return cli::run({argv, static_cast<size_t>(argc)});
    } catch (const Error& failure) {
        log::error("{}", failure.what());
        return cli::exit_status(failure.fault());
    } catch (const std::exception& failure) {
        log::error("{}", failure.what());
        return cli::exit_status(Fault::internal);
    }
}
