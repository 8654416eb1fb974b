#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "server/http/json.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

std::string read_filename(const Field& body) {
    const Field field = body["filename"];
    if (!app::SlotFiles::is_valid_name(field.string()))
        field.refuse("must be the name of a file, without slashes or a leading dot, of at most 255 bytes");
    return field.string();
}

size_t read_slot(const std::string& id) {
    constexpr size_t kMaxDigits = 9;
    if (id.size() > kMaxDigits || id.find_first_not_of("0123456789") != std::string::npos) {
        throw Error(ErrorKind::invalid, "the id_slot in the path must be a slot's number, from 0");
    }
    return std::stoul(id);
}

/// All the clients of a tenant can list its slots, so prompts show only where the owner has asked for that,
/// and never those that a client wanted kept from the others.
bool shows_prompt(const scheduler::Slot& slot, const Services& services) {
    const char* debug = secure_getenv("LLAMA_SERVER_SLOTS_DEBUG");
    const bool is_debugged = debug != nullptr && parse_number<int>(debug, 10).value_or(0) != 0;
    return (is_debugged || services.slot_files != nullptr) && slot.scope.salt.empty() && !slot.is_uncached;
}

}  // namespace

HttpResponse get_slots(RequestContext& context, const HttpRequest& request) {
    if (!context.features.slots)
        throw Error(ErrorKind::unsupported, "this server does not list its slots: start it with --slots");
    const app::LoadedModel& loaded = context.model_for(request);
    const bool speculates =
        loaded.scheduler.properties().has_draft ||
        std::ranges::any_of(loaded.defaults.speculation.ngram_variants, &scheduler::NgramOptions::is_on);
    Json list = Json::array();
    for (const scheduler::Slot& slot : loaded.scheduler.slots()) {
        const bool is_shown = slot.tokens && slot.scope.tenant == request.tenant;
        const TokenSpan tokens = is_shown ? TokenSpan(*slot.tokens) : TokenSpan();
        const TokenSpan prompt = tokens.first(is_shown ? slot.prompt_length : 0);
        list.push_back({{"id", list.size()},
                        {"n_ctx", loaded.scheduler.properties().context},
                        {"speculative", speculates},
                        {"is_processing", slot.is_busy},
                        {"n_prompt_tokens", prompt.size()},
                        {"n_past", tokens.size()},
                        {"prompt", is_shown && shows_prompt(slot, context)
                                       ? Json(loaded.model.vocabulary().detokenize(prompt))
                                       : Json()}});
    }
    const bool has_idle =
        std::ranges::any_of(list, [](const Json& slot) { return slot["is_processing"] == false; });
    if (request.query.contains("fail_on_no_slot") && !has_idle)
        throw Error(ErrorKind::unavailable, "no slot available");
    return {.json = to_text(list)};
}

HttpResponse post_slot(RequestContext& context, const HttpRequest& request) {
    if (context.slot_files == nullptr) {
        throw Error(ErrorKind::unsupported,
                    "this server does not save, restore or erase slots: start it with --slot-save-path DIR");
    }
    const size_t slot = read_slot(request.id);
    const Json body = request.body.empty() ? Json::object() : parse_body(request.body);
    const app::LoadedModel& loaded = context.model_for(Field(body));
    const auto found = request.query.find("action");
    const std::string action = found == request.query.end() ? "" : found->second;
    if (action == "erase")
        return {.json = to_text(
                    {{"id_slot", slot}, {"n_erased", loaded.scheduler.erase_slot(request.tenant, slot)}})};
    if (action != "save" && action != "restore")
        throw Error(ErrorKind::invalid, "`action` must be save, restore or erase");

    const std::string name = read_filename(Field(body));
    const bool saves = action == "save";
    const auto start = std::chrono::steady_clock::now();
    const app::SlotTransfer moved = saves ? context.slot_files->save(loaded, request.tenant, slot, name)
                                          : context.slot_files->restore(loaded, request.tenant, slot, name);
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    return {.json = to_text({{"id_slot", slot},
                             {"filename", name},
                             {saves ? "n_saved" : "n_restored", moved.tokens},
                             {saves ? "n_written" : "n_read", moved.bytes},
                             {"timings", {{action + "_ms", taken.count()}}}})};
}

}  // namespace reprise::server
