#include "api/dialect.h"

#include <format>

#include "api/errors.h"

namespace reprise::api {

std::string Dialect::failure_events(const std::exception& failure) const {
    return event(error_response(failure).json);
}

std::string Dialect::event(std::string_view data) {
    return std::format("data: {}\n\n", data);
}

}  // namespace reprise::api
