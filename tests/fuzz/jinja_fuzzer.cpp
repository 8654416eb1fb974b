// Any text is refused as a template, or renders with its marks in order.
#include <cassert>

#include "chat/jinja/template.h"
#include "fuzzer.h"

void reprise::fuzz::run(std::string_view input) try {
    static const jinja::Value variables = jinja::Value::from_json(
        R"({"s": "é b", "n": [3, 1, 2], "big": 123456789012345678901234567890, "d": {"x": {"y": 1.5}, "é": [null]},
            "messages": [{"role": "user", "content": " Why?\n"}]})",
        1);
    constexpr jinja::RenderOptions kLimits{
        .max_steps = 20'000, .max_output_bytes = 1UZ << 16U, .max_allocated_bytes = 1UZ << 22U, .now = 0};
    const jinja::Text text = jinja::Template(input).render(variables, kLimits);
    size_t done = 0;
    for (const jinja::TaggedRange& mark : text.tagged_ranges()) {
        assert(done <= mark.begin && mark.begin < mark.end && mark.end <= text.size());
        done = mark.end;
    }
} catch (const Error&) {
    return;
}
