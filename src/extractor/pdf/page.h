#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

// A PDF says only where each word is drawn. These turn that into lines, paragraphs and tables.
namespace reprise::extractor {

/// From the left to the right, or from the top down, in points.
struct Extent {
    double low = 0;
    double high = 0;

    [[nodiscard]] double size() const { return high - low; }
    [[nodiscard]] double middle() const { return (low + high) / 2; }
    [[nodiscard]] bool overlaps(Extent other) const { return low < other.high && other.low < high; }
    void include(Extent other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

/// A word, or words that follow each other closely on a line. Its place is that of upright text.
struct Phrase {
    std::string text;
    Extent x;
    Extent y;
    double font_size = 0;  ///< Zero if it is not known.
    bool has_space_after = false;
};

struct Table {
    std::vector<const Phrase*> phrases;
    std::vector<std::vector<std::string>> rows;
};

/// Finds the tables on the pages of one file, by how phrases line up.
class TableFinder {
public:
    /// Columns of prose are no table. The result points into `phrases`.
    std::vector<Table> find(std::span<const Phrase> phrases);

private:
    using Row = std::vector<const Phrase*>;

    void find_in(std::span<const Row> rows, std::vector<Table>& tables);
    Table make_table(std::span<const Row> rows);

    /// A table that goes on from another page may have nothing in one of its columns.
    std::vector<Extent> last_columns_;
};

/// The text of a page. `words` are in reading order, but the letters of each are as they are drawn, from the
/// left.
std::string lay_out_page(std::span<const Phrase> words, TableFinder& finder);

}  // namespace reprise::extractor
