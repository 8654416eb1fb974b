#include "cli/exit_status.h"

#include "cli/signals.h"
#include "base/log.h"

namespace reprise::cli {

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

int status_after_signal() {
    return 128 + stop_signal();
}

int for_each_named(std::span<const std::string> names, const std::function<void(const std::string&)>& work) {
    int status = 0;
    for (const std::string& name : names) {
        try {
            work(name);
        } catch (const Error& failure) {
            if (failure.fault() != Fault::not_found && failure.fault() != Fault::invalid) throw;
            log::error("{}", failure.what());
            if (status == 0) status = exit_status(failure.fault());
        }
    }
    return status;
}

}  // namespace reprise::cli
