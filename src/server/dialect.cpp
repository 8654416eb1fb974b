#include "server/dialect.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/http/errors.h"

namespace reprise::server {

std::string Dialect::failure_events(const std::exception& failure) {
    return event(error_response(failure).json);
}

std::string Dialect::event(std::string_view data) {
    return fmt::format("data: {}\n\n", data);
}

std::string Dialect::typed_event(std::string_view type, const Json& members, JsonWriter* writer) {
    Json data = {{"type", type}};
    data.update(members);
    return fmt::format("event: {}\n{}", type, event(writer == nullptr ? to_text(data) : writer->text(data)));
}

}  // namespace reprise::server
