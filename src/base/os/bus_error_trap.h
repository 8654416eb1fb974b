#pragma once

#include <cstdint>
#include <functional>

namespace reprise {

/// Catches the SIGBUS of a read from a mapped file that is truncated or whose disk fails, for as long as it
/// lives. A fault that no trap repairs ends the process as usual.
class BusErrorTrap {
public:
    /// Gets the address of a fault. If that is its own, it makes the address readable and returns true.
    ///
    /// It runs in a signal handler, on the thread that faulted. It may still lock and allocate, because the
    /// signal comes from a read of a mapped file, which neither malloc nor a holder of its lock may make.
    using Repair = std::function<bool(uintptr_t address)>;

    explicit BusErrorTrap(Repair repair);
    BusErrorTrap(const BusErrorTrap&) = delete;
    BusErrorTrap& operator=(const BusErrorTrap&) = delete;
    ~BusErrorTrap();

private:
    Repair repair_;
};

}  // namespace reprise
