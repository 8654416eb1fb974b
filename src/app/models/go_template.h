#pragma once

#include <string>
#include <string_view>

namespace reprise::app {

/// Translates one of Ollama's chat templates, which are in Go's text/template language, to Jinja.
///
/// The template is given roles and texts alone. What it would do with tools is never reached, so its model
/// gets the generic format for calls. Throws an `invalid` Error that quotes what cannot be translated.
std::string jinja_from_go_template(std::string_view source);

}  // namespace reprise::app
