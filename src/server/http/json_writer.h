#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>

#include "server/http/http.h"
#include "server/http/json.h"

namespace reprise::server {

/// Writes JSON that is too large to build as a tree, which takes tens of times the memory of its text. A
/// placeholder in the tree stands for a long array, whose elements are made one at a time while they are
/// written.
class JsonWriter {
public:
    /// A placeholder, for this writer alone. `element` may make placeholders too. It, and what it refers to,
    /// must stay valid until the array is written.
    Json array(size_t size, std::function<Json(size_t index)> element);

    /// Writes `value` in parts, and stops once the sink is no longer connected.
    void write(const Json& value, const ResponseSink& sink);
    /// As to_text().
    std::string text(const Json& value);

private:
    struct Array {
        size_t size = 0;
        std::function<Json(size_t)> element;
    };

    void add_value(const Json& value);
    void add_array(const Array& array);
    void add_string(std::string_view text);
    void add(std::string_view text);

    std::deque<Array> arrays_;
    const ResponseSink* sink_ = nullptr;
    std::string buffer_;
    bool is_connected_ = true;
};

/// A response with the JSON that `make` gives. A large one is made again, and sent in chunks, after the route
/// has returned. So `make` must own what it reads, unless that is the model's.
HttpResponse json_response(std::move_only_function<Json(JsonWriter&) const> make);

/// The same for an object of one member, a string that may be long.
HttpResponse string_response(const char* key, std::string text);

}  // namespace reprise::server
