#pragma once

#include <cstddef>

#include "base/document_span.h"
#include "cache/disk/record.h"
#include "cache/remote/bucket.h"

// Removes KV state from a bucket.
//
// A bucket has no index, so each cached document gets a *trace*: an object with the document's tokens and the
// prefix hash before them. From a trace, a server with any model, or none, can compute the names of the
// document's records.
namespace reprise::remote {

/// Removes a sequence's records from its end backwards, down to `kept` tokens or to where another sequence
/// needs them.
void remove_sequence(Bucket& bucket, const disk::PrefixHashes& hashes, size_t kept, const Timeout& timeout);

/// Writes the trace of the document at `span`, as far as the sequence contains it.
void write_trace(Bucket& bucket, const disk::PrefixHashes& hashes, const DocumentSpan& span,
                 const Timeout& timeout);

/// Writes the trace for a claim. A private document's trace must reveal nothing, so it is written only if the
/// bucket already has the document's first tokens, and it holds only those.
void write_claim_trace(Bucket& bucket, const Key& root, const DocumentClaim& claim, const Timeout& timeout);

/// Removes an invalidated document's state, for every model. Whole pages that end within the document's first
/// 16 tokens stay.
void purge(Bucket& bucket, const Invalidation& invalidation, const Timeout& timeout);

}  // namespace reprise::remote
