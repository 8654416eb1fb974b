#include "cli/client/reply_reader.h"

#include <fmt/format.h>

#include <exception>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "cli/signals.h"

namespace reprise::cli {
namespace {

ErrorKind error_kind_of(int status) {
    if (status == 404) return ErrorKind::not_found;
    if (status == 501) return ErrorKind::unsupported;
    if (status == 500) return ErrorKind::internal;
    return status > 500 ? ErrorKind::unavailable : ErrorKind::invalid;
}

/// Parses a reply or an event, and throws the error that it holds, if any. An event's status is its error's
/// `code`.
Json checked(std::string_view text, int status) {
    Json reply = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (reply.is_object() && status == 200 && reply.value("error", Json()).is_null()) return reply;
    if (status == 401)
        throw Error(ErrorKind::invalid, "the server wants one of its API keys: give it with --api-key");
    const Json::json_pointer message("/error/message");
    if (!reply.contains(message) || !reply[message].is_string()) {
        throw Error(ErrorKind::unavailable,
                    fmt::format("the reply, with status {}, is not one of Reprise's: check --url", status));
    }
    if (const Json& code = reply["error"]["code"]; code.is_number_integer()) status = code;
    if (const Json& error = reply["error"]; error.contains("n_prompt_tokens") && error.contains("n_ctx")) {
        std::string_view flag;
        for (const std::string_view named : {"-c", "--memory-limit"}) {
            if (reply[message].get<std::string>().contains(fmt::format("raise {}", named))) flag = named;
        }
        throw ContextOverflow(error["n_prompt_tokens"].get<size_t>(), error["n_ctx"].get<size_t>(), flag);
    }
    if (status == 412) throw DocumentChanged(reply[message]);
    throw Error(error_kind_of(status), reply[message]);
}

/// Reassembles server-sent events. Exceptions must not pass through libcurl, so a failure is stored until the
/// exchange ends.
class EventReader {
public:
    explicit EventReader(const Client::OnEvent& on_event) : on_event_(on_event) {}

    void read(std::string_view bytes) try {
        pending_ += bytes;
        for (size_t end = 0; !has_failed() && (end = pending_.find('\n')) != std::string::npos;) {
            read_line(std::string_view(pending_).substr(0, end));
            pending_.erase(0, end + 1);
        }
    } catch (...) {
        failure_ = std::current_exception();
    }

    [[nodiscard]] bool has_failed() const { return failure_ != nullptr; }

    void throw_failure() const {
        if (has_failed()) std::rethrow_exception(failure_);
    }

    /// Null if there was no event.
    [[nodiscard]] const Json& last() const { return last_; }

private:
    void read_line(std::string_view line) {
        constexpr std::string_view kData = "data: ";
        if (!line.starts_with(kData) || line == "data: [DONE]") return;
        last_ = checked(line.substr(kData.size()), 200);
        if (on_event_) on_event_(last_);
    }

    const Client::OnEvent& on_event_;
    std::string pending_;
    Json last_;
    std::exception_ptr failure_;
};

}  // namespace

void require_not_stopped() {
    if (stop_signal() != 0) throw Error(ErrorKind::unavailable, "the request was cancelled");
}

Json read_reply(const std::function<ApiReply(const server::ResponseSink&)>& exchange,
                const Client::OnEvent& on_event) {
    require_not_stopped();
    EventReader events(on_event);
    ApiReply reply;
    try {
        reply = exchange({.write = [&](std::string_view bytes) { events.read(bytes); },
                          .connected = [&] { return !events.has_failed() && stop_signal() == 0; }});
    } catch (const Error&) {
        events.throw_failure();  // That failure is what ended the exchange.
        throw;
    }
    events.throw_failure();
    if (reply.status == 304) return nullptr;
    return events.last().is_null() ? checked(reply.body, reply.status) : events.last();
}

Json send_call(HttpTransport& transport, const ApiCall& call, const Client::OnEvent& on_event) {
    return read_reply([&](const server::ResponseSink& sink) { return transport.exchange(call, sink); },
                      on_event);
}

}  // namespace reprise::cli
