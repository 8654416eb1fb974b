#include "chat/jinja/budget.h"

#include <string>

#include "chat/jinja/errors.h"

namespace reprise::jinja::budget {

Limits::Limits(const RenderOptions& options) {
    account = {.steps = options.max_steps,
               .depth = options.max_depth,
               .bytes = options.max_allocated_bytes,
               .text_size = options.max_output_bytes};
}

void exceed(const char* what) {
    fail(std::string("rendering ") + what + "; shorten the input, or look for a runaway loop or macro");
}

}  // namespace reprise::jinja::budget
