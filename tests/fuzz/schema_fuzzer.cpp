// Any text is refused as a schema, or gives a grammar that the engine takes.
#include "core/error.h"
#include "engine/gbnf.h"
#include "fuzzer.h"
#include "schema/schema.h"

void reprise::fuzz::run(std::string_view input) {
    std::string grammar;
    try {
        grammar = schema::to_grammar(input);
    } catch (const Error&) {
        return;
    }
    engine::check_gbnf(grammar, [](std::string_view) { return false; });
}
