#pragma once

#include <cstddef>

#include "base/document_span.h"
#include "cache/disk/record.h"
#include "cache/remote/bucket.h"

// Taking state out of a bucket.
namespace reprise::remote {

/// Removes the records of the chain's tokens, from their end back to where another sequence needs them, or to
/// `kept`.
void remove_sequence(Bucket& bucket, const disk::PrefixHashes& chain, size_t kept, const Timeout& timeout);

/// Notes in the bucket that the chain has this document, as far as it reaches. Such a trace lets a server
/// with any model, or none, find the document's state.
void leave_trace(Bucket& bucket, const disk::PrefixHashes& chain, const DocumentSpan& span,
                 const Timeout& timeout);

/// Leaves the trace of a claim. That of a private document must give nothing away, so it is left only if the
/// bucket has the document's first tokens already, and holds no more than those.
void trace_claim(Bucket& bucket, const Key& root, const DocumentClaim& claim, const Timeout& timeout);

/// Carries out an invalidation under every model. Whole pages that end within the document's first 16 tokens
/// stay.
void purge(Bucket& bucket, const Invalidation& invalidation, const Timeout& timeout);

}  // namespace reprise::remote
