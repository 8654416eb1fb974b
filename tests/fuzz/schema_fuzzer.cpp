// Any text is refused as a schema, or gives a grammar that the engine takes.
#include "base/error.h"
#include "chat/json_schema/schema.h"
#include "fuzzer.h"
#include "sampling/gbnf.h"

void reprise::fuzz::run(std::string_view input) {
    std::string grammar;
    try {
        grammar = json_schema::to_grammar(input);
    } catch (const Error&) {
        return;
    }
    sampling::check_gbnf(grammar, [](std::string_view) { return false; });
}
