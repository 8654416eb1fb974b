#include "server/openai/stored_responses.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/base64.h"
#include "base/log.h"
#include "base/utf8.h"
#include "documents/extract/text.h"
#include "server/openai/cursor_page.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

using documents::ResponseItem;
using documents::StoredResponse;

constexpr std::string_view kOpaquePrefix = "reprise.";
constexpr const char* kWhyNotStored =
    R"(it was made with `"store": false` or another key, or was deleted, or has expired)";

/// Stored items, which are parsed together so that the limits of a request's body apply to them.
class ItemList {
public:
    explicit ItemList(const Field& field) : field_(field) {}

    void add(std::string_view item) {
        text_.append(text_.empty() ? "" : ",").append(item);
        if (text_.size() > documents::kMaxFileBytes)
            field_.refuse(fmt::format("stands for more than {} MiB: start a new conversation",
                                      documents::kMaxFileBytes / kMiB));
    }

    [[nodiscard]] Json parse() const { return parse_list_body('[' + text_ + ']'); }

private:
    const Field& field_;
    std::string text_;
};

bool is_reference(const Field& item) {
    return item.is_object() &&
           (item["type"] ? item["type"].string() == "item_reference" : item["id"] && !item["role"]);
}

/// Gives a reasoning item the text that its `encrypted_content` holds, if this server wrote that.
void restore_reasoning(Json& item) {
    const Field field(item);
    if (!field.is_object() || !field["encrypted_content"].is_string() || !field["content"].is_blank()) return;
    const std::string_view opaque = field["encrypted_content"].string();
    if (!opaque.starts_with(kOpaquePrefix)) return;
    if (const std::optional<std::string> text = base64::decode(opaque.substr(kOpaquePrefix.size())))
        item["content"] = Json::array({{{"type", "reasoning_text"}, {"text", utf8::repair(*text)}}});
}

/// Writes out what a request may leave implied, and a listing must show.
void complete_item(Json& item) {
    if (!Field(item)["type"]) item["type"] = "message";
    if (!Field(item)["status"]) item["status"] = "completed";
    if (item["type"] != "message" || !item["content"].is_string()) return;
    Json part = {{"type", "input_text"}, {"text", std::move(item["content"])}};
    if (item["role"] == "assistant") part.update({{"type", "output_text"}, {"annotations", Json::array()}});
    item["content"] = Json::array({std::move(part)});
}

[[noreturn]] void fail_no_response(std::string_view id) {
    throw Error(ErrorKind::not_found, fmt::format("there is no response {:.80?}: {}", id, kWhyNotStored));
}

StoredResponse find_response(RequestContext& context, const HttpRequest& request) {
    std::optional<StoredResponse> found =
        context.documents.store().responses().find(request.tenant, request.id);
    if (!found) fail_no_response(request.id);
    return *std::move(found);
}

}  // namespace

std::string opaque_reasoning(std::string_view text) {
    return std::string(kOpaquePrefix) + base64::encode(text);
}

ResponseRecord::ResponseRecord(documents::ResponseStore& store, std::string tenant)
    : store_(store),
      tenant_(std::move(tenant)),
      checkpoint_(store.checkpoint()),
      arrival_(unix_nanoseconds()) {}

Json ResponseRecord::resolve(Json& body) {
    const Field fields(body);
    is_wanted_ = fields["store"].boolean_or(true);
    Json earlier = fetch_previous(fields["previous_response_id"]);
    const Field input = fields["input"];
    if (input.is_string()) {
        if (is_wanted_) add_input({{"role", "user"}, {"content", input.string()}});
    } else if (input.is_array()) {
        fetch_references(body["input"], input);
        for (Json& item : body["input"]) {
            restore_reasoning(item);
            if (is_wanted_ && item.is_object()) add_input(item);
        }
    }
    return earlier;
}

Json ResponseRecord::fetch_previous(const Field& id) {
    if (id.is_blank()) return Json::array();
    std::optional<StoredResponse> previous = store_.find(tenant_, id.string());
    if (!previous) id.refuse(fmt::format("is not found: {}. Send the whole `input` instead", kWhyNotStored));
    stored_.sources = std::move(previous->sources);
    stored_.input = std::move(previous->input);
    stored_.input.append_range(previous->output);
    ItemList items(id);
    for (const ResponseItem& item : stored_.input) items.add(item.json);
    return items.parse();
}

void ResponseRecord::fetch_references(Json& input, const Field& field) {
    const std::vector<Field> elements = field.elements();
    std::vector<size_t> places;
    std::vector<std::string> ids;
    for (size_t place = 0; place < elements.size(); ++place) {
        if (!is_reference(elements[place])) continue;
        places.push_back(place);
        ids.push_back(elements[place]["id"].string());
    }
    if (ids.empty()) return;
    ItemList list(field);
    const size_t found =
        store_.find_items(tenant_, ids, [&](std::string_view item) { list.add(item); }, stored_.sources);
    if (found < ids.size()) {
        throw Error(ErrorKind::not_found,
                    fmt::format("`{}` is not found: {}. Send the item itself, or leave it out",
                                elements[places[found]]["id"].name(), kWhyNotStored));
    }
    Json items = list.parse();
    for (size_t index = 0; index < places.size(); ++index) input[places[index]] = std::move(items[index]);
}

/// An item without an id gets one from its text and its predecessor. So a history that is sent again is not
/// stored again, and yet two equal items in it have different ids.
void ResponseRecord::add_input(Json item) {
    complete_item(item);
    // No prompt shows them, and they must not outlive their documents.
    if (item["type"] == "file_search_call") item["results"] = nullptr;
    if (!item["id"].is_string()) {
        const Key digest =
            Hasher().text(stored_.input.empty() ? "" : stored_.input.back().id).text(to_text(item)).finish();
        item["id"] = (item["type"] == "message" ? "msg_" : "item_") + to_hex(std::span(digest).first(16));
    }
    stored_.input.push_back({.id = item["id"].get<std::string>(), .json = to_text(item)});
}

void ResponseRecord::add_source(const std::string& id, std::string_view text) {
    if (!is_wanted_) return;
    if (id.empty()) {
        stored_.sources.emplace(name_of_text(tenant_, digest_of_text(text)), arrival_);
    } else {
        store_.add_source(stored_.sources, tenant_, id);
    }
}

void ResponseRecord::add_sources(const chat::Conversation& conversation) {
    for (const chat::PromptDocument& document : conversation.documents)
        add_source(document.id, document.text);
    for (const chat::Message& message : conversation.messages) {
        for (const chat::Part& part : message.parts) {
            if (part.document_name) add_source(part.document_id, part.text);
        }
    }
}

void ResponseRecord::add_sources(const Attribution& attribution) {
    if (attribution.search) {
        for (const app::Grounding::Reading& reading : attribution.search->readings)
            add_source(reading.excerpt.source->info.id, reading.excerpt.source->text);
    }
    if (attribution.file_search) {
        for (const app::FileHit& result : attribution.file_search->results)
            add_source(result.hit.document, "");
    }
}

bool ResponseRecord::save(Json response) try {
    if (!is_wanted_) return false;
    for (const Json& item : response.at("output"))
        stored_.output.push_back({.id = item.at("id").get<std::string>(), .json = to_text(item)});
    response["output"].clear();
    stored_.id = response.at("id").get<std::string>();
    stored_.json = to_text(response);
    return store_.put(tenant_, stored_, checkpoint_);
} catch (const Error& failure) {
    log::warning("a response was not stored, so no request can continue it: {}", failure.what());
    return false;
}

HttpResponse get_response(RequestContext& context, const HttpRequest& request) {
    if (request.parameter("stream") == "true")
        throw Error(ErrorKind::invalid, "`stream` is not supported for a stored response: get it whole");
    for (auto [include, end] = request.query.equal_range("include[]"); include != end; ++include) {
        if (include->second.ends_with("logprobs"))
            throw Error(ErrorKind::invalid, "`include` asks for logprobs, which are not stored");
    }
    const StoredResponse stored = find_response(context, request);
    Json response = read_json(stored.json);
    for (const ResponseItem& item : stored.output) response["output"].push_back(read_json(item.json));
    return {.json = to_text(response)};
}

HttpResponse get_response_input_items(RequestContext& context, const HttpRequest& request) {
    return cursor_page(find_response(context, request).input, request,
                       [](const ResponseItem& item) { return read_json(item.json); });
}

HttpResponse delete_response(RequestContext& context, const HttpRequest& request) {
    if (!context.documents.store().responses().remove(request.tenant, request.id))
        fail_no_response(request.id);
    return {.json = to_text({{"id", request.id}, {"object", "response"}, {"deleted", true}})};
}

}  // namespace reprise::server
