#include "server/each/job.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "documents/saved_answers.h"
#include "scheduler/adapter_scales.h"
#include "server/fields/chat_request.h"
#include "server/fields/generation.h"
#include "server/fields/limits.h"
#include "server/http/errors.h"
#include "server/lead_in.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxQuestions = 1000;
static_assert(kMaxQuestions <= documents::SavedAnswers::kPerDocument);

/// A grammar only keeps the model within a schema. To know what the members mean, the model must see it.
constexpr std::string_view kFillInSchema = "Answer in JSON that follows this schema: ";

Json shared_chat_fields(const Field& body) {
    if (body["search"] && !body["search"].is_false())
        body["search"].refuse("cannot be used here: name the documents in `document`");
    for (const char* name : {"n", "n_cmpl"}) {
        if (body[name] && body[name].integer() != 1) body[name].refuse("must be 1: a cell holds one answer");
    }
    std::ignore = body["messages"].elements_if_any();  // This throws unless it is an array.
    Json chat = Json::parse(body.json());
    for (const char* name : {"document", "search", "questions", "stream", "stream_options"}) chat.erase(name);
    return chat;
}

Json answer_schema(const Field& body) {
    if (const Field schema = body["json_schema"]; !schema.is_blank()) return Json::parse(schema.json());
    const Field format = body["response_format"];
    if (format["type"].string_or("text") == "text") return nullptr;
    const Field schema = (format["json_schema"] ? format["json_schema"] : format)["schema"];
    return schema ? Json::parse(schema.json()) : Json::object();
}

bool ends_with_question(const Field& body) {
    const std::vector<Field> messages = body["messages"].elements_if_any();
    return !messages.empty() && read_role(messages.back()["role"]) != chat::Role::system;
}

std::vector<std::string> read_questions(const Field& body, bool has_schema) {
    const Field field = body["questions"];
    if (field.is_blank()) {
        if (!has_schema && !ends_with_question(body))
            field.refuse("is missing: give a question or a list of them, or else `messages` or a schema");
        return {""};
    }
    std::vector<std::string> questions;
    for (const Field& one : field.is_string() ? std::vector{field} : at_most(kMaxQuestions, field)) {
        if (one.string().empty()) one.refuse("is empty: leave it out");
        questions.push_back(one.string());
    }
    return questions;
}

std::vector<documents::DocumentInfo> select_in_order(const Field& field, documents::DocumentStore& store,
                                                     const std::string& tenant) {
    if (!field) return store.list(tenant);
    std::vector<documents::DocumentInfo> selected = store.select(tenant, field.strings());
    std::ranges::sort(selected, {}, &documents::DocumentInfo::id);
    return selected;
}

/// A hash of what a chat's answer depends on besides the request itself: the program, the model and its
/// template, and the flags that stand in for the fields which `body` leaves out.
Key server_identity(const Field& body, const app::LoadedModel& loaded, const app::SearchOptions& search,
                    const std::string& tenant) {
    const scheduler::Request settings = read_settings(body, loaded);
    const scheduler::SlotStateSpec engine = loaded.scheduler.slot_state_spec();
    JsonWriter writer;
    Json flags = {settings_json(settings, /*stream=*/false, /*end_tokens=*/{}, writer),
                  settings.sampling.reasoning.tokens.value_or(SIZE_MAX),
                  settings.sampling.reasoning.message,
                  settings.shift_after.has_value(),
                  settings.shift_after.value_or(0),
                  loaded.name,
                  search.embedding_model.value_or(app::ModelChoice()).name,
                  search.rerank_model.value_or(app::ModelChoice()).name,
                  loaded.defaults.extracts_reasoning,
                  loaded.defaults.prefills,
                  loaded.scheduler.properties().context};
    for (const auto& [digest, scale] : loaded.scheduler.adapters().resolve(tenant, settings.lora))
        flags.push_back(Json::array({to_hex(digest), scale}));
    return Hasher()
        .value(loaded.prefixes.identity("chat"))
        .value(engine.weights)
        .text(engine.settings)
        .text(engine.build)
        .text(writer.text(flags))
        .finish();
}

/// Whether an answer was cut short because its document took nearly all of the context.
bool lacked_room(const Json& reply, size_t context) {
    const Json& usage = reply.at("usage");
    return reply.at("choices").at(0).at("finish_reason") == "length" && usage.at("total_tokens") >= context &&
           usage.at("prompt_tokens") > context / 4 * 3;
}

Json error_body(const Error& failure) {
    return Json::parse(error_response(failure).json);
}

}  // namespace

EachJob::EachJob(RequestContext& context, const HttpRequest& http, const Field& body)
    : services_(static_cast<const Services&>(context)),
      loaded_(context.model_for(body)),
      lease_(context.lease()),
      tenant_(http.tenant),
      path_(http.path),
      chat_(shared_chat_fields(body)),
      schema_(answer_schema(body)),
      questions_(read_questions(body, !schema_.is_null())),
      documents_(select_in_order(body["document"], context.documents.store(), tenant_)) {
    // A chat about no document shows whether the fields can be used.
    const Json sample = chat_for(0, kLeadIn);
    const Field fields(sample);
    ChatRequest request(fields, context, http);
    read_openai_chat(fields, request);
    if (!request.generation(read_settings(fields, loaded_)).generation.prompts.front().use_cache) return;

    const Key shared = Hasher()
                           .value(server_identity(fields, loaded_, context.search.options(), tenant_))
                           .text(to_text(chat_))
                           .finish();
    for (const std::string& question : questions_)
        identities_.push_back(Hasher().value(shared).text(question).finish());
}

EachAnswer EachJob::answer(size_t document, size_t question, const std::stop_token& stop) const {
    documents::DocumentStore& store = services_.documents.store();
    documents::DocumentInfo info;
    try {
        info = store.get(tenant_, documents_[document].id).info;  // It may have changed since the job began.
    } catch (const Error& failure) {
        return {.reply = error_body(failure)};
    }
    const bool saves = !identities_.empty();
    if (const auto saved = saves ? store.find_answer(tenant_, info, identities_[question]) : std::nullopt) {
        Json reply = Json::parse(*saved, nullptr, /*allow_exceptions=*/false);
        if (reply.contains("choices")) return {.reply = std::move(reply), .is_resumed = true};
    }
    try {
        Json reply = ask(info.id, question, stop);
        require_whole_json(reply);
        if (saves) store.keep_answer(tenant_, info, identities_[question], to_text(reply));
        return {.reply = std::move(reply)};
    } catch (const Error& failure) {
        if (stop.stop_requested()) throw;
        // Any call on the scheduler throws if the server is stopping, which is no failure of this document.
        if (failure.kind() == ErrorKind::unavailable) loaded_.scheduler.locate(tenant_, {});
        return {.reply = error_body(failure)};
    }
}

void EachJob::drop_answers() const {
    for (const documents::DocumentInfo& info : documents_) {
        for (const Key& identity : identities_)
            services_.documents.store().drop_answer(tenant_, info, identity);
    }
}

Json EachJob::chat_for(size_t question, std::string_view lead_in) const {
    Json chat = chat_;
    chat["last_turn"] = true;
    std::string text = questions_[question];
    if (text.empty() && ends_with_question(Field(chat_))) return chat;
    if (text.empty()) text = std::string(kFillInSchema) + to_text(schema_);
    chat["messages"].push_back({{"role", "user"}, {"content", std::string(lead_in) + text}});
    return chat;
}

Json EachJob::complete(const Json& chat, const std::stop_token& stop) const {
    const std::string body = to_text(chat);
    const auto is_wanted = [&] { return !stop.stop_requested(); };
    HttpResponse response =
        handle(post_chat_completion, services_,
               {.tenant = tenant_, .path = path_, .body = body, .connected = is_wanted}, lease_);
    if (response.large_json) {
        response.large_json({.write = [&](std::string_view part) { response.json += part; },
                             .connected = [] { return true; }});
    }
    return Json::parse(response.json);
}

Json EachJob::ask(const std::string& id, size_t question, const std::stop_token& stop) const {
    Json chat = chat_for(question, kLeadIn);
    chat["document"] = id;
    try {
        Json reply = complete(chat, stop);
        if (!lacked_room(reply, loaded_.scheduler.properties().context)) return reply;
    } catch (const ContextOverflow& overflow) {
        log::debug("a document is searched instead: {}", overflow.what());
    }
    // The question is now the search's query too, where the lead-in's words would mislead.
    chat = chat_for(question, /*lead_in=*/"");
    chat["search"] = id;
    return complete(chat, stop);
}

void EachJob::require_whole_json(const Json& reply) const {
    if (schema_.is_null()) return;
    const Json& choice = reply.at("choices").at(0);
    const Json& content = choice.at("message").at("content");
    const Json value = content.is_string()
                           ? Json::parse(content.get<std::string>(), nullptr, /*allow_exceptions=*/false)
                           : Json();
    // A number that is cut short still parses.
    if (choice.at("finish_reason") == "length" && (value.is_discarded() || value.is_number())) {
        throw Error(
            ErrorKind::invalid,
            "the answer was cut short, and does not satisfy the schema: raise -n (`max_tokens`) or -c");
    }
    if (value.is_discarded())
        throw Error(ErrorKind::invalid, "the answer is not JSON: remove any stop string that ends it early");
}

}  // namespace reprise::server
