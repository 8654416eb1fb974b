#include "server/dialect.h"

#include <format>
#include <nlohmann/json.hpp>

#include "server/http/errors.h"

namespace reprise::api {

std::string Dialect::failure_events(const std::exception& failure) {
    return event(error_response(failure).json);
}

std::string Dialect::event(std::string_view data) {
    return std::format("data: {}\n\n", data);
}

std::string Dialect::typed_event(std::string_view type, const Json& members) {
    Json data = {{"type", type}};
    data.update(members);
    return std::format("event: {}\n{}", type, event(to_text(data)));
}

}  // namespace reprise::api
