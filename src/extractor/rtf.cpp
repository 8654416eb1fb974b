#include <fmt/format.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "extractor/formula.h"
#include "extractor/readers.h"
#include "extractor/symbols.h"
#include "extractor/writer.h"
#include "formats/encoding.h"

// pandoc reads RTF, but it knows few code pages, numbers lists anew, and leaves out symbols, checkboxes,
// headers and text boxes. So those are first spelled out as plain RTF text.
namespace reprise::extractor {
namespace {

using namespace std::string_view_literals;

/// The code page of each `\fcharset`.
constexpr auto kCodePages = std::to_array<std::pair<int, int>>({{0, 1252},
                                                                {2, 1252},
                                                                {77, 10000},
                                                                {128, 932},
                                                                {129, 949},
                                                                {134, 936},
                                                                {136, 950},
                                                                {161, 1253},
                                                                {162, 1254},
                                                                {163, 1258},
                                                                {177, 1255},
                                                                {178, 1256},
                                                                {186, 1257},
                                                                {204, 1251},
                                                                {222, 874},
                                                                {238, 1250}});

/// Groups that hold no text, or a second copy of one.
constexpr std::array kDroppedGroups{"pict"sv,      "objdata"sv,           "shprslt"sv,
                                    "listtable"sv, "listoverridetable"sv, "pgdsctbl"sv,
                                    "themedata"sv, "datastore"sv};

/// What makes pandoc number a paragraph. Its label, in `\listtext`, becomes text instead.
constexpr std::array kDroppedWords{"ls"sv, "ilvl"sv, "ansicpg"sv, "uc"sv, "f"sv, "fcharset"sv};

std::string as_rtf(std::string_view text) {
    const icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
    std::string rtf;
    for (int32_t i = 0; i < units.length(); ++i) {
        const bool is_plain = units[i] >= ' ' && units[i] < 0x7F && !u"\\{}"sv.contains(units[i]);
        rtf += is_plain ? std::string(1, static_cast<char>(units[i]))
                        : fmt::format("\\uc0\\u{} ", static_cast<int16_t>(units[i]));
    }
    return rtf;
}

class RtfRewriter {
public:
    explicit RtfRewriter(std::string_view bytes) : in_(trimmed(bytes)) {}

    std::string rewrite() && {
        do {
            if (in_.empty()) refuse("is an RTF file that is cut short: save it again");
            const char byte = next();
            if (byte == '{') {
                open_group();
            } else if (byte == '}') {
                close_group();
            } else if (byte == '\\') {
                read_control();
            } else if (byte != '\r' && byte != '\n') {
                add_byte(byte);
            }
        } while (!groups_.empty());
        out_.insert(out_.size() - 1, "\\par " + asides_ + footers_);
        return std::move(out_);
    }

private:
    enum class Role : uint8_t {
        plain,
        dropped,
        fonts,
        label,
        header,
        footer,
        aside,
        comment,
        field,
        instruction,
        formula
    };

    struct Group {
        Role role = Role::plain;
        size_t start = 0;  ///< Of its content in `out_`.

        // Passed on to the groups within.
        Role within = Role::plain;  ///< The innermost role that is not plain.
        int font = 0;
        int fallback_bytes = 1;  ///< How many follow a `\u`, for readers without Unicode.
    };

    struct Font {
        std::string name;
        std::optional<int> code_page;
    };

    char next() {
        const char byte = in_.empty() ? ' ' : in_.front();
        in_.remove_prefix(std::min(1UZ, in_.size()));
        return byte;
    }

    std::string_view take_while(int (*holds)(int), size_t from = 0) {
        while (from < in_.size() && holds(static_cast<unsigned char>(in_[from])) != 0) ++from;
        return std::exchange(in_, in_.substr(from)).substr(0, from);
    }

    void open_group() {
        flush_text();
        out_ += '{';
        Group group = groups_.empty() ? Group{} : groups_.back();
        group.role = Role::plain;
        group.start = out_.size();
        groups_.push_back(group);
    }

    void close_group() {
        flush_text();
        const Group group = groups_.back();
        groups_.pop_back();
        if (group.role == Role::plain || group.role == Role::label || groups_.empty()) {
            out_ += '}';
            return;
        }
        const std::string content = out_.substr(group.start);
        out_.resize(group.start - 1);
        if (groups_.back().within == Role::dropped) return;
        if (group.role == Role::field)
            out_ +=
                fmt::format("{{{}}}{}", content,
                            as_rtf(instruction_.contains("FORMCHECKBOX") ? std::string(checkbox(is_ticked_))
                                                                         : field_text(instruction_)));
        if (group.role == Role::instruction) out_ += R"({\*\fldinst })";
        if (group.role == Role::formula) out_ += kUnreadFormula;
        if ((group.role == Role::header || group.role == Role::footer) && margins_.insert(content).second)
            (group.role == Role::header ? out_ : footers_) += fmt::format(R"({{\pard {}\par}})", content);
        if (group.role == Role::aside) asides_ += fmt::format(R"({{\pard {}\par}})", content);
        if (group.role == Role::comment)
            asides_ += fmt::format(R"({{\pard\plain [Comment: {{{}}}]\par}})", content);
    }

    void read_control() {
        const std::string_view word = take_while(std::isalpha);
        if (word.empty()) {
            read_symbol(next());
            return;
        }
        const std::string_view digits = take_while(std::isdigit, in_.starts_with('-') ? 1 : 0);
        if (in_.starts_with(' ')) next();
        const int number = parse_number<int>(digits, 10).value_or(1);
        if (word == "bin") {
            in_.remove_prefix(std::min(static_cast<size_t>(std::max(number, 0)), in_.size()));
        } else if (word == "u") {
            decode_bytes();
            units_.append(static_cast<char16_t>(number));
            skipped_bytes_ = groups_.back().fallback_bytes;
        } else {
            flush_text();
            note_setting(word, number);
            if (!take_role(word)) pass_on(word, digits, number);
        }
    }

    void read_symbol(char symbol) {
        if (symbol == '\'') {
            add_byte(from_hex<char>(std::string{next(), next()}).value_or('?'));
        } else if ("\\{}"sv.contains(symbol)) {
            add_byte(symbol);
        } else if (symbol == '\r' || symbol == '\n') {
            flush_text();
            pass_on("par", "", 1);
        } else if (symbol != '-') {  // That is a hyphen which shows only at the end of a line.
            flush_text();
            out_ += {'\\', symbol};
        }
    }

    void note_setting(std::string_view word, int number) {
        Group& group = groups_.back();
        if (word == "ansicpg") code_page_ = number;
        if (word == "deff") default_font_ = group.font = number;
        if (word == "f" || word == "plain") group.font = word == "f" ? number : default_font_;
        if (word == "uc") group.fallback_bytes = number;
        if (word == "field") instruction_.clear();
        // 25 stands for the default, which Word writes after it.
        if (word == "ffres" && number != 25) is_ticked_ = number == 1;
        if (word == "ffres" || word == "field") has_default_tick_ = word == "field" || number == 25;
        if (word == "field" || (word == "ffdefres" && has_default_tick_))
            is_ticked_ = word != "field" && number == 1;
        const auto* charset = std::ranges::find(kCodePages, number, &std::pair<int, int>::first);
        if (word == "fcharset" && charset != kCodePages.end()) fonts_[group.font].code_page = charset->second;
    }

    /// Returns whether the word is spent.
    bool take_role(std::string_view word) {
        static constexpr auto kRoles = std::to_array<std::pair<std::string_view, Role>>({
            {"fonttbl", Role::fonts},
            {"listtext", Role::label},
            {"pntext", Role::label},
            {"header", Role::header},
            {"headerr", Role::header},
            {"headerf", Role::header},
            {"footer", Role::footer},
            {"footerr", Role::footer},
            {"footerf", Role::footer},
            {"shptxt", Role::aside},
            {"annotation", Role::comment},
            {"field", Role::field},
            {"fldinst", Role::instruction},
            {"formfield", Role::dropped},
            {"mmath", Role::formula},
            {"panose", Role::dropped},
            {"falt", Role::dropped},
        });
        const auto* found = std::ranges::find(kRoles, word, &std::pair<std::string_view, Role>::first);
        if (found == kRoles.end() && !std::ranges::contains(kDroppedGroups, word)) return false;
        Group& group = groups_.back();
        group.role = group.within = found == kRoles.end() ? Role::dropped : found->second;
        out_.resize(group.start);  // Without the `\*` that tells readers to skip it.
        return group.role != Role::field;
    }

    void pass_on(std::string_view word, std::string_view digits, int number) {
        const Role within = groups_.back().within;
        if (std::ranges::contains(kDroppedWords, word) || (word == "pard" && within == Role::label)) return;
        out_ += fmt::format("\\{}{} ", word == "deleted" ? "v" : word, digits);
        if (word == "intbl" || word == "pard") is_in_table_ = word == "intbl";
        if (word == "par" && within == Role::plain && !is_in_table_) {
            out_ += std::exchange(asides_, {});
            grid_.clear();
        }
        fill_merged_cells(word, number);
    }

    /// A cell that spans columns is only wider than the others, so the cells after it would move left.
    void fill_merged_cells(std::string_view word, int number) {
        constexpr int64_t kSlack = 50;  // In twentieths of a point.
        if (word == "trowd") edges_.clear();
        if (word == "row") cell_ = 0;
        if (word == "cellx") {
            edges_.push_back(number);
            const auto near = grid_.lower_bound(number - kSlack);
            if (near == grid_.end() || *near > number + kSlack) grid_.insert(number);
        }
        if (word != "cell" || cell_ >= edges_.size()) return;
        auto edge = cell_ == 0 ? grid_.begin() : grid_.upper_bound(edges_[cell_ - 1] + kSlack);
        for (; edge != grid_.end() && *edge < edges_[cell_] - kSlack; ++edge) out_ += "\\cell ";
        ++cell_;
    }

    void add_byte(char byte) {
        if (skipped_bytes_ > 0) {
            --skipped_bytes_;
        } else if (groups_.back().within != Role::dropped) {
            bytes_ += byte;
        }
    }

    void decode_bytes() {
        if (bytes_.empty()) return;
        const int code_page = fonts_[groups_.back().font].code_page.value_or(code_page_);
        const std::string encoding = code_page == 65001 ? "utf-8" : fmt::format("windows-{}", code_page);
        const std::optional<std::string> text = formats::to_utf8(std::exchange(bytes_, {}), encoding);
        units_ += icu::UnicodeString::fromUTF8(text.value_or("\uFFFD"));
    }

    void flush_text() {
        skipped_bytes_ = 0;
        decode_bytes();
        if (units_.length() == 0) return;
        // A setting may stand between the halves of a surrogate pair.
        if (U16_IS_LEAD(units_[units_.length() - 1])) return;
        std::string text;
        std::exchange(units_, {}).toUTF8String(text);
        const Group& group = groups_.back();
        if (group.within == Role::fonts) fonts_[group.font].name += text.substr(0, text.find(';'));
        if (group.within == Role::instruction) instruction_ += text;
        const std::string_view sign = trimmed(text);
        const bool is_bullet =
            group.within == Role::label && (sign.starts_with('\xEF') || sign == "·" || sign == "•");
        out_ += is_bullet ? "-" : as_rtf(shown_in(trimmed(fonts_[group.font].name), text));
    }

    std::string_view in_;
    std::string out_;
    std::string asides_;  ///< Text boxes and comments, which follow their paragraph.
    std::string footers_;
    std::set<std::string> margins_;  ///< The headers and footers so far, which each section may repeat.
    std::vector<Group> groups_;

    std::map<int, Font> fonts_;
    int default_font_ = 0;
    int code_page_ = 1252;

    // The text that is not yet written: `units_`, then `bytes_`.
    icu::UnicodeString units_;
    std::string bytes_;
    int skipped_bytes_ = 0;

    // The last field.
    std::string instruction_;
    bool is_ticked_ = false;
    bool has_default_tick_ = true;

    // The table: the right edges of all its cells so far, and of this row's.
    bool is_in_table_ = false;
    std::set<int64_t> grid_;
    std::vector<int64_t> edges_;
    size_t cell_ = 0;
};

}  // namespace

std::string read_rtf(std::string_view bytes) {
    return read_html(html_from_pandoc(RtfRewriter(bytes).rewrite(), "rtf"));
}

}  // namespace reprise::extractor
