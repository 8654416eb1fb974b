#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/http/json.h"

/// The pictures in a user's message.
namespace reprise::cli {

/// An image file that a projector can read.
struct Picture {
    /// Throws an Error that starts with `name` if `file` is no such thing.
    Picture(std::string_view name, std::string_view file);

    std::string data_url;
};

/// Whether a file is some kind of image, readable or not, rather than a text.
bool is_picture(std::string_view file);

/// Puts `pictures` before the text of a message, where other questions about them share their state.
void attach(server::Json& message, std::span<const Picture> pictures);

/// The text of a message, without its pictures.
std::string words_of(const server::Json& message);

/// Whether a chat request, in OpenAI's form, has any picture.
bool has_pictures(const server::Json& request);

}  // namespace reprise::cli
