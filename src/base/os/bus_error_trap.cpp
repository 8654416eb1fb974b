#include "base/os/bus_error_trap.h"

#include <bit>
#include <csignal>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise {
namespace {

struct Traps {
    std::mutex mutex;
    std::vector<const BusErrorTrap::Repair*> repairs;
};

Traps& traps() {
    static Traps traps;
    return traps;
}

void install_bus_error_handler() {
    static struct sigaction previous{};
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int number, siginfo_t* info, void* /*context*/) {
        if (info->si_code == BUS_ADRERR) {
            const std::scoped_lock lock(traps().mutex);
            for (const BusErrorTrap::Repair* repair : traps().repairs) {
                if ((*repair)(std::bit_cast<uintptr_t>(info->si_addr))) return;
            }
        }
        sigaction(number, &previous, nullptr);
        std::ignore = std::raise(number);
    };
    sigaction(SIGBUS, &action, &previous);
}

}  // namespace

BusErrorTrap::BusErrorTrap(Repair repair) : repair_(std::move(repair)) {
    static std::once_flag once;
    std::call_once(once, install_bus_error_handler);
    const std::scoped_lock lock(traps().mutex);
    traps().repairs.push_back(&repair_);
}

BusErrorTrap::~BusErrorTrap() {
    const std::scoped_lock lock(traps().mutex);
    std::erase(traps().repairs, &repair_);
}

}  // namespace reprise
