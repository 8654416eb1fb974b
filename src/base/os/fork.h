#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace reprise {

struct ForkResult {
    enum class Status : uint8_t {
        returned,
        crashed,  ///< By a fault, an abort or an exception.
        stopped,  ///< By the timeout or a signal from outside, as when memory runs out.
    };

    Status status = Status::stopped;
    std::string text;  ///< What the function returned, or else a phrase that says how it ended.
};

/// Calls `function` in a copy of this process, and waits for it. Nothing that it does to memory affects this
/// process, and it logs nothing. The copy has none of the other threads, so `function` must not need them, or
/// a lock that they may hold. It must return some text, of at most 64 KiB. If no process can be made, the
/// result is `stopped`.
ForkResult run_in_fork(std::chrono::seconds timeout, const std::function<std::string()>& function);

}  // namespace reprise
