#pragma once

#include <exception>
#include <new>

#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// Runs a step of one request, so that an exception fails only that request. A lack of memory concerns all,
/// and is passed on. It fails the request only if that was running, as its sampler may be half-way.
template <class Step>
void guarded(RequestState& request, const Step& step) {
    try {
        step();
    } catch (const std::bad_alloc&) {
        if (request.is_running()) request.fail(out_of_memory());
        throw;
    } catch (const std::exception& error) {
        request.fail(Error(ErrorKind::internal, error.what()));
    }
}

}  // namespace reprise::scheduler
