#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>

#include "extractor/pdf/page.h"

// Phrases at one height make a row. Rows make a band for as long as an empty strip runs down through all of
// them. A band is columns of prose if long lines fill the lanes between its strips, and otherwise a table.
namespace reprise::extractor {
namespace {

using PhraseRow = std::vector<const Phrase*>;

std::vector<PhraseRow> rows_of(std::span<const Phrase> phrases) {
    PhraseRow sorted;
    for (const Phrase& phrase : phrases) sorted.push_back(&phrase);
    std::ranges::stable_sort(sorted, {}, [](const Phrase* phrase) { return phrase->y.middle(); });
    std::vector<PhraseRow> rows;
    for (const Phrase* phrase : sorted) {
        const Phrase* first = rows.empty() ? nullptr : rows.back().front();
        if (first == nullptr ||
            phrase->y.middle() - first->y.middle() > 0.45 * std::min(first->y.size(), phrase->y.size()))
            rows.emplace_back();
        rows.back().push_back(phrase);
    }
    for (PhraseRow& row : rows)
        std::ranges::stable_sort(row, {}, [](const Phrase* phrase) { return phrase->x.low; });
    return rows;
}

/// `lanes`, widened and joined to hold the row too.
std::vector<Extent> with_row(std::vector<Extent> lanes, const PhraseRow& row) {
    for (const Phrase* phrase : row) lanes.push_back(phrase->x);
    std::ranges::sort(lanes, {}, &Extent::low);
    std::vector<Extent> joined;
    for (const Extent lane : lanes) {
        if (joined.empty() || joined.back().high < lane.low) joined.push_back(lane);
        joined.back().include(lane);
    }
    return joined;
}

struct Band {
    std::span<const PhraseRow> rows;
    std::vector<Extent> lanes;
};

/// The band that starts with the first of `rows`. It has no rows if there is none.
Band band_from(std::span<const PhraseRow> rows) {
    constexpr double kMaxGapInLines = 2.5;
    Band band;
    std::vector<Extent> lanes;
    for (size_t i = 0; i < rows.size(); ++i) {
        const Phrase& first = *rows[i].front();
        const double gap = i == 0 ? 0 : (first.y.low - rows[i - 1].front()->y.high) / first.y.size();
        const size_t earlier_lanes = lanes.size();
        lanes = with_row(std::move(lanes), rows[i]);
        const bool runs_across = rows[i].size() == 1 && lanes.size() < earlier_lanes;
        if (lanes.size() < 2 || runs_across || gap > kMaxGapInLines) break;
        // A lone phrase below belongs to the band only as the rest of a cell, or if another row follows.
        if (rows[i].size() > 1 || (band.rows.size() == i && gap < 0.5 && first.x.low > lanes.front().high))
            band = {.rows = rows.first(i + 1), .lanes = lanes};
    }
    return band;
}

struct LaneCensus {
    size_t phrases = 0;
    size_t full_lines = 0;
    bool is_prose = false;
};

LaneCensus census_of(const Band& band, Extent lane) {
    constexpr size_t kMinLineBytes = 24;
    LaneCensus census;
    size_t bytes = 0;
    size_t bytes_in_full_lines = 0;
    for (const Phrase* phrase : std::views::join(band.rows)) {
        if (!lane.overlaps(phrase->x)) continue;
        const bool is_full = phrase->text.size() >= kMinLineBytes && phrase->x.size() > 0.75 * lane.size();
        ++census.phrases;
        census.full_lines += is_full ? 1 : 0;
        bytes += phrase->text.size();
        bytes_in_full_lines += is_full ? phrase->text.size() : 0;
    }
    census.is_prose = census.full_lines >= 3 && 2 * bytes_in_full_lines > bytes;
    return census;
}

/// Where the band parts into columns of prose, if it does.
std::optional<double> gutter_of(const Band& band) {
    constexpr size_t kLinesOfAColumn = 8;
    const double width = band.lanes.back().high - band.lanes.front().low;
    std::vector<size_t> prose;
    bool has_cells = false;
    for (size_t i = 0; i < band.lanes.size(); ++i) {
        const Extent lane = band.lanes[i];
        const LaneCensus census = census_of(band, lane);
        // One half of the page is prose, whatever the other holds.
        const bool is_half = std::abs(lane.size() / width - 0.47) < 0.05 && census.is_prose &&
                             census.full_lines >= kLinesOfAColumn;
        if (is_half && i == 0) return lane.high;
        if (is_half && i == 1 && band.lanes.size() == 2 && band.lanes.front().size() > 0.35 * width)
            return band.lanes.front().high;
        if (census.is_prose) prose.push_back(i);
        has_cells =
            has_cells || (!census.is_prose && 4 * census.phrases > band.rows.size() && census.phrases > 2);
    }
    return prose.size() >= 2 && !has_cells ? std::optional(band.lanes[prose.front()].high) : std::nullopt;
}

struct Column {
    Extent x;
    std::set<size_t> rows;  ///< Those that have a phrase in it.
    size_t digits = 0;
    size_t bytes = 0;

    void absorb(const Column& other) {
        x.include(other.x);
        rows.insert(other.rows.begin(), other.rows.end());
        digits += other.digits;
        bytes += other.bytes;
    }

    [[nodiscard]] bool is_only_heading() const { return rows.size() == 1 && rows.contains(0); }
    [[nodiscard]] bool lacks_heading() const { return !rows.contains(0); }
};

/// Joins `cell` with the columns that it overlaps, unless some row has a phrase in two of those: then it
/// spans them.
void add_cell(std::vector<Column>& columns, Column cell) {
    const auto is_overlapped = [x = cell.x](const Column& column) { return column.x.overlaps(x); };
    size_t uses = 0;
    std::set<size_t> used;
    auto overlapped = std::views::filter(columns, is_overlapped);
    if (std::ranges::distance(overlapped) == 1) {
        overlapped.front().absorb(cell);
        return;
    }
    for (const Column& column : overlapped) {
        uses += column.rows.size();
        used.insert(column.rows.begin(), column.rows.end());
    }
    if (used.size() < uses) return;
    for (const Column& column : overlapped) cell.absorb(column);
    std::erase_if(columns, is_overlapped);
    columns.push_back(std::move(cell));
}

/// A heading at the left of a wide column need not overlap the amounts at its right.
void join_headings(std::vector<Column>& columns) {
    for (size_t i = 0; i < columns.size(); ++i) {
        if (!columns[i].is_only_heading()) continue;
        const bool fits_left = i > 0 && columns[i - 1].lacks_heading();
        const bool fits_right = i + 1 < columns.size() && columns[i + 1].lacks_heading();
        if (!fits_left && !fits_right) continue;
        const bool goes_right =
            fits_right && (!fits_left || 2 * columns[i + 1].digits > columns[i + 1].bytes);
        columns[goes_right ? i + 1 : i - 1].absorb(columns[i]);
        columns.erase(columns.begin() + static_cast<ptrdiff_t>(i--));
    }
}

std::vector<Extent> columns_of(std::span<const PhraseRow> rows) {
    std::vector<Column> cells;
    for (size_t row = 0; row < rows.size(); ++row) {
        for (const Phrase* phrase : rows[row]) {
            const auto digits = std::ranges::count_if(
                phrase->text, [](unsigned char byte) { return std::isdigit(byte) != 0; });
            cells.push_back({.x = phrase->x,
                             .rows = {row},
                             .digits = static_cast<size_t>(digits),
                             .bytes = phrase->text.size()});
        }
    }
    // The narrow ones show where the columns are, before a wide one may span several.
    std::ranges::stable_sort(cells, {}, [](const Column& cell) { return cell.x.size(); });
    std::vector<Column> columns;
    for (Column& cell : cells) add_cell(columns, std::move(cell));
    std::ranges::sort(columns, {}, [](const Column& column) { return column.x.low; });
    join_headings(columns);
    return std::views::transform(columns, &Column::x) | std::ranges::to<std::vector>();
}

/// The first column that `x` reaches into, or else the last.
size_t column_at(std::span<const Extent> columns, Extent x) {
    const auto found = std::ranges::find_if(columns, [&](Extent column) { return column.high > x.low; });
    return std::min(static_cast<size_t>(found - columns.begin()), columns.size() - 1);
}

/// Whether each of `columns` lies under one of `earlier`, and no two under the same.
bool fits_under(std::span<const Extent> columns, std::span<const Extent> earlier) {
    std::set<size_t> used;
    return earlier.size() > columns.size() && std::ranges::all_of(columns, [&](Extent column) {
               const size_t index = column_at(earlier, column);
               return earlier[index].overlaps(column) && used.insert(index).second;
           });
}

/// A bullet, or a label such as `7.2.` or `(b)`.
bool is_list_marker(std::string_view text) {
    const bool is_clause =
        text.contains('.') && text.find_first_not_of("0123456789.") == std::string_view::npos;
    return text.size() <= 8 && (is_clause || text.ends_with('.') || text.ends_with(')') ||
                                std::string_view("•◦▪●■–-∙·").contains(text));
}

/// Whether the gaps in the rows are only those after the labels of a list, or within one justified line.
bool is_running_text(std::span<const PhraseRow> rows) {
    const auto is_item = [](const PhraseRow& row) {
        return row.size() == 1 || (row.size() == 2 && is_list_marker(row.front()->text));
    };
    const auto are_apart = [](const Phrase* left, const Phrase* right) {
        return right->x.low - left->x.high > 1.5 * left->y.size();
    };
    return std::ranges::all_of(rows, is_item) ||
           (rows.size() == 1 && std::ranges::adjacent_find(rows.front(), are_apart) == rows.front().end());
}

}  // namespace

std::vector<Table> TableFinder::find(std::span<const Phrase> phrases) {
    std::vector<Table> tables;
    find_in(rows_of(phrases), tables);
    return tables;
}

void TableFinder::find_in(std::span<const Row> rows, std::vector<Table>& tables) {
    while (!rows.empty()) {
        const Band band = band_from(rows);
        rows = rows.subspan(std::max(band.rows.size(), 1UZ));
        if (band.rows.empty()) continue;
        const std::optional<double> gutter = gutter_of(band);
        if (!gutter) {
            tables.push_back(make_table(band.rows));
            continue;
        }
        for (const bool is_left : {true, false}) {
            std::vector<Row> side(band.rows.begin(), band.rows.end());
            for (Row& row : side)
                std::erase_if(row,
                              [&](const Phrase* phrase) { return (phrase->x.low <= *gutter) != is_left; });
            std::erase(side, Row());
            find_in(side, tables);
        }
    }
}

Table TableFinder::make_table(std::span<const Row> rows) {
    std::vector<Extent> columns = columns_of(rows);
    if (is_running_text(rows)) {
        columns.resize(1);
    } else if (columns.size() > 2 && fits_under(columns, last_columns_)) {
        columns = last_columns_;
    } else if (rows.size() > 1) {
        last_columns_ = columns;
    }
    Table table;
    for (const Row& row : rows) {
        std::vector<std::string>& cells = table.rows.emplace_back(columns.size());
        for (const Phrase* phrase : row) {
            cells[column_at(columns, phrase->x)].append(phrase->text) += ' ';
            table.phrases.push_back(phrase);
        }
    }
    return table;
}

}  // namespace reprise::extractor
