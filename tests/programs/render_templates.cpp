// Renders templates for tests/integration/test_jinja.py, which compares the results with Python's.
//
// Reads a JSON list of {"source", "runs"}, where each run is the JSON text of some variables. Writes, for
// each template, a list of {"text", "marks"}, {"raised"} or {"error"}. All strings of the variables are
// marked.

#include <exception>
#include <iostream>
#include <sstream>
#include <string>

#include "chat/jinja/template.h"
#include "chat/jinja/to_json.h"

namespace reprise::jinja {
namespace {

constexpr std::time_t kNow = 1'000'000'000;

List render_all(const Dict& job) {
    const List& runs = job.find("runs")->list();
    const auto fail_all = [&](const Error& error) {
        return List(runs.size(), Dict{{"error", error.what()}});
    };
    const auto render = [](const Template& parsed, const Value& run) -> Dict {
        try {
            const Text text = parsed.render(Value::from_json(run.text().bytes(), 1), {.now = kNow});
            List marks;
            for (const TaggedRange& mark : text.tagged_ranges())
                marks.emplace_back(List{mark.begin, mark.end});
            return {{"text", text}, {"marks", marks}};
        } catch (const Raised& raised) {
            return {{"raised", raised.what()}};
        } catch (const Error& error) {
            return {{"error", error.what()}};
        }
    };
    try {
        const Template parsed(job.find("source")->text().bytes());
        List results;
        for (const Value& run : runs) results.emplace_back(render(parsed, run));
        return results;
    } catch (const Error& error) {
        return fail_all(error);
    }
}

}  // namespace
}  // namespace reprise::jinja

int main() try {
    namespace jinja = reprise::jinja;
    std::ostringstream input;
    input << std::cin.rdbuf();
    const jinja::Value jobs = jinja::Value::from_json(input.view());
    jinja::List results;
    for (const jinja::Value& job : jobs.list()) results.emplace_back(jinja::render_all(job.dict()));
    std::cout << jinja::to_json(results, {}).bytes();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
