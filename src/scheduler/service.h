#pragma once

#include <cstddef>
#include <string>

#include "scheduler/job.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

struct Properties {
    std::string engine;
    size_t context = 0;  ///< Tokens of one request, and of all running requests together.
    size_t slots = 0;    ///< Requests that may run at once.
    bool exact = false;  ///< Whether logits are the same bits however they are batched or cached.

    /// The tokens between interval checkpoints; zero if there are none, and 1 if none are needed.
    size_t checkpoint_step = 1;
};

/// What the layers above ask of the scheduler. Any thread may call.
class Service {
public:
    virtual ~Service() = default;

    [[nodiscard]] virtual Properties properties() const = 0;

    /// Queues a request. Throws ContextOverflow if the prompt leaves no room for a token, and Error if it
    /// is empty, holds an unknown token, or comes after stop().
    virtual Job submit(Request request) = 0;

    /// Ends the protection of a document's cached state, because it was deleted or replaced.
    virtual void forget_document(const std::string& tenant, const std::string& id) = 0;

    /// Ends every open job with an Error, keeps its state, and returns when the last batch has run.
    virtual void stop() = 0;
};

}  // namespace reprise::scheduler
