#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "cli/terminal/terminal.h"

namespace reprise::cli {

/// Prints a table row by row, before the later rows are known. At a terminal, the first column is as wide as
/// its names, and the others share the rest and wrap. Elsewhere, or if they would be too narrow, a row is one
/// line with tabs between its cells.
class TablePrinter {
public:
    /// Prints the headings. `names` are all the cells of the first column.
    TablePrinter(std::span<const std::string> headings, std::span<const std::string> names);

    /// Takes a cell for each heading.
    void print_row(std::span<const std::string> cells, TextStyle style = TextStyle::plain) const;

private:
    std::vector<size_t> widths_;  ///< Empty for tabs.
};

}  // namespace reprise::cli
