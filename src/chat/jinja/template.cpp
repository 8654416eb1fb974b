#include "chat/jinja/template.h"

#include "chat/jinja/failure.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/syntax/parser.h"

namespace reprise::jinja {

Template::Template(std::string_view source) : program_(parse(source)) {}

Text Template::render(const Value& variables, const RenderOptions& options) const {
    if (!variables.is(Value::Kind::dict)) fail("the variables of a template must be a dict");
    return interpret(*program_, variables.dict(), options);
}

}  // namespace reprise::jinja
