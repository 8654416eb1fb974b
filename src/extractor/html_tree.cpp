#include "extractor/html_tree.h"

#include <libxml/HTMLparser.h>

#include <memory>
#include <new>

// libxml2 parses, but does not build the tree. Its own builder gives up at a depth that pages with unclosed
// tags do reach, and it puts a cell within the cell before if that one has left an element open.
namespace reprise::extractor {
namespace {

const char* chars(const xmlChar* text) {
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

class TreeBuilder {
public:
    explicit TreeBuilder(Node root) : open_(root) {}

    void start(const char* tag, const xmlChar** attributes) {
        const std::string_view name = tag;
        if (name == "td" || name == "th") close({"td", "th"}, {"table"});
        if (name == "tr") close({"tr"}, {"table"});
        if (name == "li") close({"li"}, {"ul", "ol", "table"});
        Node element = open_.append_child(tag);
        for (; attributes != nullptr && attributes[0] != nullptr; attributes += 2)
            element.append_attribute(chars(attributes[0])) = chars(attributes[1]);
        is_complete_ = is_complete_ && !element.empty();
        if (depth_ == kMaxDepth || element.empty()) return;
        open_ = element;
        ++depth_;
    }

    void end(std::string_view name) { close({name}, {"table"}); }

    void add_text(const xmlChar* text, int size) {
        is_complete_ =
            open_.append_child(pugi::node_pcdata).set_value(chars(text), static_cast<size_t>(size)) &&
            is_complete_;
    }

    /// False if memory ran out.
    [[nodiscard]] bool is_complete() const { return is_complete_; }

private:
    /// As in browsers, deeper elements become siblings.
    static constexpr size_t kMaxDepth = 512;

    /// Closes the innermost open element that has one of `names`, unless one of `barriers` lies between.
    void close(std::initializer_list<std::string_view> names,
               std::initializer_list<std::string_view> barriers) {
        size_t depth = depth_;
        for (Node node = open_; depth > 0; node = node.parent(), --depth) {
            if (is_any(node, names)) {
                open_ = node.parent();
                depth_ = depth - 1;
                return;
            }
            if (is_any(node, barriers)) return;
        }
    }

    Node open_;
    size_t depth_ = 0;
    bool is_complete_ = true;
};

}  // namespace

pugi::xml_document parse_html(std::string_view page) {
    htmlSAXHandler events{};
    events.startElement = [](void* builder, const xmlChar* tag, const xmlChar** attributes) {
        static_cast<TreeBuilder*>(builder)->start(chars(tag), attributes);
    };
    events.endElement = [](void* builder, const xmlChar* tag) {
        static_cast<TreeBuilder*>(builder)->end(chars(tag));
    };
    events.characters = [](void* builder, const xmlChar* text, int size) {
        static_cast<TreeBuilder*>(builder)->add_text(text, size);
    };
    events.ignorableWhitespace = events.characters;
    pugi::xml_document tree;
    TreeBuilder builder(tree.root());
    const std::unique_ptr<htmlParserCtxt, void (*)(htmlParserCtxt*)> parser(
        htmlNewSAXParserCtxt(&events, &builder), htmlFreeParserCtxt);
    if (!parser) throw std::bad_alloc();
    htmlCtxtReadMemory(parser.get(), page.data(), static_cast<int>(page.size()), nullptr, "UTF-8",
                       HTML_PARSE_HUGE | HTML_PARSE_IGNORE_ENC | HTML_PARSE_NOIMPLIED | HTML_PARSE_NOERROR |
                           HTML_PARSE_NOWARNING);
    if (!builder.is_complete()) throw std::bad_alloc();
    return tree;
}

}  // namespace reprise::extractor
