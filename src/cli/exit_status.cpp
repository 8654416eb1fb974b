#include "cli/exit_status.h"

#include "base/log.h"
#include "cli/signals.h"

namespace reprise::cli {

int exit_status(ErrorKind fault) {
    switch (fault) {
        case ErrorKind::invalid:
            return 2;
        case ErrorKind::not_found:
            return 3;
        case ErrorKind::unsupported:
            return 4;
        case ErrorKind::unavailable:
            return 5;
        case ErrorKind::internal:
            break;
    }
    return 1;
}

int status_after_signal() {
    return 128 + stop_signal();
}

int for_each_named(std::span<const std::string> names, const std::function<void(const std::string&)>& work) {
    int status = 0;
    for (const std::string& name : names) {
        try {
            work(name);
        } catch (const Error& failure) {
            if (failure.kind() != ErrorKind::not_found && failure.kind() != ErrorKind::invalid) throw;
            log::error("{}", failure.what());
            if (status == 0) status = exit_status(failure.kind());
        }
    }
    return status;
}

}  // namespace reprise::cli
