#include <nlohmann/json.hpp>

#include "api/generation.h"
#include "api/reply_parts.h"
#include "api/routes.h"
#include "documents/text.h"

namespace reprise::api {
namespace {

/// What a PUT asks for.
struct Upload {
    std::string text;
    std::string use = "chat";  ///< The field `for`.
    bool read_in = true;       ///< The field `cache_prompt`.
};

/// `curl -d` calls every body a form, so then the body itself must tell a request from a file.
bool is_json_request(const HttpRequest& request) {
    if (request.content_type == "application/json") return true;
    if (!request.content_type.empty() && request.content_type != "application/x-www-form-urlencoded")
        return false;
    try {
        return parse_body(request.body).contains("text");
    } catch (const Error&) {
        return false;
    }
}

Upload read_upload(const HttpRequest& request) {
    Upload upload;
    if (const auto use = request.query.find("for"); use != request.query.end()) upload.use = use->second;
    if (is_json_request(request)) {
        const Json json = parse_body(request.body);
        const Field body(json);
        upload.text = body["text"].string();
        if (upload.text.empty()) body["text"].refuse("is empty: give the document's text");
        if (body["for"]) upload.use = body["for"].string();
        upload.read_in = body["cache_prompt"].boolean_or(true);
    } else {
        upload.text = documents::decode_text(request.body, "the body");
    }
    if (upload.use != "chat" && upload.use != "completion") {
        throw Error(Fault::invalid, R"(`for` must be "chat" or "completion")");
    }
    return upload;
}

/// The start that all prompts about the document share. Throws if not even an empty question would fit.
chat::Prompt shared_prefix(const Backend& backend, const Attachments& document, std::string_view use) {
    const chat::Rendering rendering =
        use == "chat" ? chat::render_chat(backend.chat_template, {{.role = chat::Role::user}}, document.texts)
                      : chat::render_completion("", document.texts);
    chat::Prompt prompt = chat::tokenize(backend.model.vocabulary(), rendering);
    const size_t context = backend.scheduler.properties().context;
    if (prompt.tokens.size() >= context) throw ContextOverflow(prompt.tokens.size(), context);
    prompt.tokens.resize(prompt.document_ends.front());
    prompt.message_starts.clear();
    return prompt;
}

Json entry_json(const documents::Entry& entry) {
    return {{"id", entry.id},
            {"object", "document"},
            {"bytes", entry.bytes},
            {"created_at", entry.created_at},
            {"updated_at", entry.updated_at}};
}

}  // namespace

HttpResponse put_document(const Backend& backend, const HttpRequest& request) {
    documents::require_valid_id(request.id);
    const Upload upload = read_upload(request);
    const Attachments document{.ids = {request.id}, .texts = {upload.text}};
    scheduler::Request reading{.tenant = request.tenant, .max_tokens = 0};
    set_prompt(reading, shared_prefix(backend, document, upload.use), document);

    // The text is safe before the long work starts. If that is cut short, the first question finishes it.
    const auto [entry, replaced] = backend.documents.put(request.tenant, request.id, upload.text);
    if (replaced) backend.scheduler.forget_document(request.tenant, request.id);

    Json reply = entry_json(entry);
    reply["tokens"] = reading.prompt.size();
    if (upload.read_in && !reading.prompt.empty()) {
        const Answer answer =
            await_answer(backend.scheduler.submit(reading), {.still_wanted = request.connected});
        reply["timings"] = timings_json(answer.summary, reading.prompt, backend.model.vocabulary());
    }
    return {.json = to_text(reply)};
}

HttpResponse get_document(const Backend& backend, const HttpRequest& request) {
    documents::Document document = backend.documents.get(request.tenant, request.id);
    Json reply = entry_json(document.entry);
    reply["text"] = std::move(document.text);
    return {.json = to_text(reply)};
}

HttpResponse get_documents(const Backend& backend, const HttpRequest& request) {
    Json entries = Json::array();
    for (const documents::Entry& entry : backend.documents.list(request.tenant))
        entries.push_back(entry_json(entry));
    return {.json = to_text({{"object", "list"}, {"data", std::move(entries)}})};
}

HttpResponse delete_document(const Backend& backend, const HttpRequest& request) {
    backend.documents.remove(request.tenant, request.id);
    backend.scheduler.forget_document(request.tenant, request.id);
    return {.json = to_text({{"id", request.id}, {"object", "document"}, {"deleted", true}})};
}

}  // namespace reprise::api
