#include "documents/extract/formats.h"

#include <fmt/format.h>
#include <libxml/HTMLparser.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSpace = " \t\n\f\r";

constexpr std::array kHiddenElements{"script"sv,   "style"sv,    "title"sv,
                                     "template"sv, "noscript"sv, "iframe"sv};
constexpr std::array kParagraphs{"p"sv,  "h1"sv,  "h2"sv,    "h3"sv,         "h4"sv,     "h5"sv,
                                 "h6"sv, "pre"sv, "table"sv, "blockquote"sv, "figure"sv, "hr"sv};
constexpr std::array kLines{"div"sv,     "li"sv,      "tr"sv,      "dt"sv,      "dd"sv,     "dl"sv,
                            "ul"sv,      "ol"sv,      "section"sv, "article"sv, "header"sv, "footer"sv,
                            "nav"sv,     "main"sv,    "aside"sv,   "form"sv,    "option"sv, "caption"sv,
                            "summary"sv, "details"sv, "address"sv, "center"sv,  "legend"sv, "figcaption"sv};

bool is_list(std::string_view tag) {
    return tag == "ol" || tag == "ul";
}

/// Lays out a stream of tags and text. The tags need not pair up, so nothing here recurses.
class TextLayout {
public:
    std::string take() && { return std::move(text_); }

    void open(std::string_view tag) {
        if (std::ranges::contains(kHiddenElements, tag)) ++hidden_depth_;
        if (hidden_depth_ > 0) return;
        break_block(tag);
        if (tag == "br") newlines_ = std::min(newlines_ + 1, 2UZ);
        if (tag == "pre") ++preformatted_;
        if (tag == "ol") lists_.push_back(1);
        if (tag == "ul") lists_.push_back(0);
        if (tag == "li")
            bullet_ = lists_.empty() || lists_.back() == 0 ? "- " : fmt::format("{}. ", lists_.back()++);
        if (tag == "tr" || tag == "table") end_row();
        if ((tag == "td" || tag == "th") && std::exchange(is_in_row_, true)) ++tabs_;
    }

    void close(std::string_view tag) {
        if (hidden_depth_ > 0) {
            if (std::ranges::contains(kHiddenElements, tag)) --hidden_depth_;
            return;
        }
        if (tag == "tr" || tag == "table") end_row();
        if (is_list(tag) && !lists_.empty()) lists_.pop_back();
        break_block(tag);
        if (tag == "pre" && preformatted_ > 0) --preformatted_;
        if (tag == "li") bullet_.clear();
    }

    void write(std::string_view text) {
        for (const char byte : hidden_depth_ > 0 ? "" : text) {
            if (preformatted_ > 0 && byte == '\n') {
                if (newlines_ == 0) text_ += byte;
            } else if (preformatted_ == 0 && kSpace.contains(byte)) {
                has_pending_space_ = true;
            } else {
                flush_space();
                text_ += byte;
            }
        }
    }

private:
    /// Starts a new line or paragraph for a block element. In a table cell it adds only a space, to keep the
    /// row on one line.
    void break_block(std::string_view tag) {
        const bool is_paragraph = std::ranges::contains(kParagraphs, tag) || (is_list(tag) && lists_.empty());
        if (!is_paragraph && !std::ranges::contains(kLines, tag)) return;
        has_pending_space_ = true;
        if (tabs_ == 0) newlines_ = std::max(newlines_, is_paragraph ? 2UZ : 1UZ);
    }

    void end_row() {
        is_in_row_ = false;
        tabs_ = 0;
        newlines_ = std::max(newlines_, 1UZ);
    }

    /// Writes the pending white space and bullet. Called only once text follows them.
    void flush_space() {
        if (newlines_ > 0 && !text_.empty()) {
            if (text_.ends_with('\n')) text_.pop_back();
            text_.append(newlines_, '\n');
        }
        if (has_pending_space_ && newlines_ + tabs_ == 0 && !text_.empty()) text_ += ' ';
        text_.append(tabs_, '\t').append(bullet_);
        bullet_.clear();
        newlines_ = tabs_ = 0;
        has_pending_space_ = false;
    }

    std::string text_;
    size_t hidden_depth_ = 0;
    size_t preformatted_ = 0;
    std::vector<size_t> lists_;  ///< For each open list, its next number, or 0 for bullets.
    bool is_in_row_ = false;

    // Pending, to be written before the next text.
    size_t newlines_ = 0;
    size_t tabs_ = 0;
    bool has_pending_space_ = false;
    std::string bullet_;
};

const char* chars(const xmlChar* text) {
    return reinterpret_cast<const char*>(text);
}

}  // namespace

bool opens_as_html(std::string_view text) {
    while (true) {
        text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
        if (!text.starts_with("<!--") && !text.starts_with("<?xml")) break;
        const std::string_view close = text[1] == '!' ? "-->" : "?>";
        const size_t end = text.find(close);
        if (end == std::string_view::npos) return false;
        text.remove_prefix(end + close.size());
    }
    const std::string start = in_lower_case(text.substr(0, 16));
    return start.starts_with("<!doctype html") ||
           (start.starts_with("<html") && start.find_first_of("> \t\r\n") == "<html"sv.size());
}

std::string declared_encoding(std::string_view page) {
    constexpr size_t kHeadBytes = 4096;
    const std::string head = in_lower_case(page.substr(0, kHeadBytes));
    const size_t key = head.find("charset", head.find("<meta"));
    const size_t begin =
        key == std::string::npos ? key : head.find_first_not_of("= \"'", key + "charset"sv.size());
    if (begin == std::string::npos) return {};
    return head.substr(begin,
                       head.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_", begin) - begin);
}

std::string text_of_html(std::string_view page) {
    htmlSAXHandler events{};
    events.startElement = [](void* layout, const xmlChar* tag, const xmlChar** /*attributes*/) {
        static_cast<TextLayout*>(layout)->open(chars(tag));
    };
    events.endElement = [](void* layout, const xmlChar* tag) {
        static_cast<TextLayout*>(layout)->close(chars(tag));
    };
    events.characters = [](void* layout, const xmlChar* text, int size) {
        static_cast<TextLayout*>(layout)->write({chars(text), static_cast<size_t>(size)});
    };
    TextLayout layout;
    const std::unique_ptr<htmlParserCtxt, void (*)(htmlParserCtxt*)> parser(
        htmlNewSAXParserCtxt(&events, &layout), htmlFreeParserCtxt);
    if (!parser) throw std::bad_alloc();
    // Only the tokenizer is used: libxml2's tree builder has a depth limit that pages with unclosed tags do
    // reach.
    htmlCtxtReadMemory(parser.get(), page.data(), static_cast<int>(page.size()), nullptr, "UTF-8",
                       HTML_PARSE_HTML5 | HTML_PARSE_HUGE | HTML_PARSE_IGNORE_ENC | HTML_PARSE_NOERROR |
                           HTML_PARSE_NOWARNING);
    return std::move(layout).take();
}

}  // namespace reprise::documents
