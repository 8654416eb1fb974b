#pragma once

#include <cstddef>
#include <span>

#include "fleet.h"

// Mixes documents into a trace of conversations, on one server.
namespace reprise::replay {

/// The shelf is read before the trace, and again halfway through it. After every twentieth request comes a
/// question of one block about a document, which is chosen by Zipf's law.
struct Shelf {
    size_t capacity = 0;    ///< Of the tier, in blocks.
    size_t blocks = 0;      ///< Of all documents.
    bool is_stored = true;  ///< If not, the tier cannot tell them from other prompts.
};

struct ShelfTotals {
    Totals conversations;
    Totals questions;  ///< Only the documents' blocks count.
};

ShelfTotals simulate(std::span<const Request> trace, const Shelf& shelf);

}  // namespace reprise::replay
