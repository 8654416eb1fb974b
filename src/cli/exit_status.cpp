#include "cli/exit_status.h"

#include "cli/signals.h"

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

}  // namespace reprise::cli
