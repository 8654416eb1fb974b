#include <cmark-gfm-extension_api.h>
#include <cmark-gfm.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <ranges>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "server/http/json.h"
#include "server/routes.h"

// Its own header includes one that is not installed.
extern "C" void cmark_gfm_core_extensions_ensure_registered();

namespace reprise::server {
namespace {

// cmark takes more than linear time on some texts, and fills every short row of a table with cells.
constexpr size_t kMaxBytes = size_t{64} << 10U;
constexpr size_t kMaxCells = 100'000;

/// cmark is safe by default: it drops links that would run a script.
constexpr int kOptions = CMARK_OPT_HARDBREAKS | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;

using Node = std::unique_ptr<cmark_node, decltype(&cmark_node_free)>;

bool has_room_for_tables(std::string_view text) {
    size_t columns = 0;
    for (const auto line : std::views::split(text, '\n'))
        columns = std::max<size_t>(columns, std::ranges::count(line, '|'));
    const size_t rows =
        std::ranges::count_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
    return columns * rows <= kMaxCells;
}

/// A plain replacement for a node that would be raw HTML, or would make a browser fetch something. Null for
/// other nodes.
Node harmless_form_of(cmark_node* node) {
    const cmark_node_type type = cmark_node_get_type(node);
    if (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE) {
        Node text(cmark_node_new(type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK : CMARK_NODE_TEXT),
                  cmark_node_free);
        cmark_node_set_literal(text.get(), cmark_node_get_literal(node));
        return text;
    }
    if (type != CMARK_NODE_IMAGE) return {nullptr, cmark_node_free};
    Node link(cmark_node_new(CMARK_NODE_LINK), cmark_node_free);
    cmark_node_set_url(link.get(), cmark_node_get_url(node));
    cmark_node* label = cmark_node_new(CMARK_NODE_TEXT);
    cmark_node_set_literal(label, cmark_node_first_child(node) == nullptr ? "Image" : "Image: ");
    cmark_node_append_child(link.get(), label);
    for (cmark_node* child = cmark_node_first_child(node); child != nullptr;
         child = cmark_node_first_child(node))
        if (cmark_node_append_child(link.get(), child) == 0) cmark_node_free(child);
    return link;
}

void disarm(cmark_node* document) {
    std::vector<cmark_node*> nodes;
    const std::unique_ptr<cmark_iter, decltype(&cmark_iter_free)> walk(cmark_iter_new(document),
                                                                       cmark_iter_free);
    while (cmark_iter_next(walk.get()) != CMARK_EVENT_DONE) {
        if (cmark_iter_get_event_type(walk.get()) == CMARK_EVENT_ENTER)
            nodes.push_back(cmark_iter_get_node(walk.get()));
    }
    for (cmark_node* node : nodes | std::views::reverse) {
        Node harmless = harmless_form_of(node);
        if (!harmless) continue;
        if (cmark_node_insert_before(node, harmless.get()) != 0) std::ignore = harmless.release();
        cmark_node_free(node);
    }
}

std::string to_html(std::string_view text) {
    // While it parses, cmark keeps the extensions' special characters in a global table.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    cmark_gfm_core_extensions_ensure_registered();
    const std::unique_ptr<cmark_parser, decltype(&cmark_parser_free)> parser(cmark_parser_new(kOptions),
                                                                             cmark_parser_free);
    for (const char* name : {"strikethrough", "tasklist", "autolink"})
        cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension(name));
    if (has_room_for_tables(text))
        cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser.get(), text.data(), text.size());
    const Node document(cmark_parser_finish(parser.get()), cmark_node_free);
    disarm(document.get());
    const std::unique_ptr<char, void (*)(void*)> html(cmark_render_html(document.get(), kOptions, nullptr),
                                                      std::free);
    return html.get();
}

}  // namespace

HttpResponse post_markdown(RequestContext& context, const HttpRequest& request) {
    if (!context.features.page)
        throw Error(ErrorKind::not_found,
                    "this route is the web page's: start the server without --no-webui");
    const Json body = parse_body(request.body);
    const Field text = Field(body)["text"];
    if (text.string().size() > kMaxBytes)
        text.refuse(fmt::format("is longer than {} KiB: show it as plain text", kMaxBytes >> 10U));
    return {.json = to_text({{"html", to_html(text.string())}})};
}

}  // namespace reprise::server
