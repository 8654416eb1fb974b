#pragma once

#include <vector>

#include "base/document_span.h"
#include "cache/disk/walk.h"

// Marks records as belonging to a document. Each call needs a transaction.
namespace reprise::disk {

/// Whether the calls below mark the row, if all of it matches.
bool belongs_to(const IndexRow& row, const DocumentSpan& span);

/// Marks the matched record, if it overlaps the span.
void mark_cells(Index& index, const RecordMatch& match, const DocumentSpan& span);

/// Marks a checkpoint, if it is the one from which questions about the document resume.
void mark_checkpoint(Index& index, const IndexRow& row, const DocumentSpan& span);

/// Marks the records that quote the claim's document, under every model and scope of its tenant. Returns the
/// root keys that have such records.
std::vector<Key> mark_claim(Index& index, const DocumentClaim& claim);

/// Rebuilds a document's claims from the tokens of its marked records. This finds its state in other scopes
/// without a model to tokenize the text.
std::vector<DocumentClaim> claims_from(Index& index, const std::string& tenant,
                                       const std::vector<DocumentMark>& marks);

}  // namespace reprise::disk
