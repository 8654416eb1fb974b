#pragma once

#include <vector>

#include "base/document_span.h"
#include "cache/disk/walk.h"

// Marking records as a document's. Each call needs a transaction.
namespace reprise::disk {

/// Marks the piece's record, if any of the span lies in it.
void mark_cells(Index& index, const RecordMatch& piece, const DocumentSpan& span);

/// Marks a checkpoint, if it is the one that the span's questions resume from.
void mark_checkpoint(Index& index, const IndexRow& row, const DocumentSpan& span);

/// Marks the records that quote the claim's document, under every model and scope of its tenant. Returns the
/// roots that have any.
std::vector<Key> mark_claim(Index& index, const DocumentClaim& claim);

/// The claims that follow from what `marks` show of a document. So one scope's state leads to every other's,
/// with no model to tokenize the text.
std::vector<DocumentClaim> claims_from(Index& index, const std::string& tenant,
                                       const std::vector<DocumentMark>& marks);

}  // namespace reprise::disk
