#include "families.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace reprise::tools {
namespace {

/// A template that prints `turn` for the assistant's message `m`, between `header` and `end`.
std::string around(const std::string& header, const std::string& turn, const std::string& end,
                   const std::string& invitation = "") {
    return "{{ tools | tojson }}{% for m in messages %}{% if m.role == 'assistant' %}{{ '" + header + "' }}" +
           turn + "{{ '" + end + "' }}{% else %}<|{{ m.role }}|>{{ m.content }}{{ '" + end +
           "' }}{% endif %}{% endfor %}{% if add_generation_prompt %}{{ '" + header + "' }}" + invitation +
           "{% endif %}";
}

std::string each_call(const std::string& call) {
    return "{% for c in m.tool_calls %}{% set f = c.function %}" + call + "{% endfor %}";
}

std::string each_argument(const std::string& argument) {
    return "{% for k, v in f.arguments | items %}" + argument + "{% endfor %}";
}

std::string if_calls(const std::string& calls, const std::string& otherwise = "") {
    return "{% if m.tool_calls %}" + calls + "{% else %}" + otherwise + "{% endif %}";
}

std::vector<Family> write_families() {
    const std::string chatml = R"(<|im_start|>assistant\n)";
    const std::string chatml_end = R"(<|im_end|>\n)";
    const std::string think =
        R"({% if m.reasoning_content %}{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %})";
    const std::string content = "{{ m.content }}";
    const std::string gap = R"({% if m.content or not loop.first %}{{ '\n' }}{% endif %})";
    const std::string json = "{{ f.arguments | tojson }}";
    const std::string raw = "{{ v if v is string else v | tojson }}";
    const std::string deepseek_end = "<｜end▁of▁sentence｜>";
    const std::string gemma_values =
        R"({% macro show(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }})"
        R"({% for k, x in v | dictsort %}{{ k }}:{{ show(x) }}{{ '' if loop.last else ',' }}{% endfor %}{{ '}' }})"
        R"({% elif v is sequence %}[{% for x in v %}{{ show(x) }}{{ '' if loop.last else ',' }}{% endfor %}])"
        R"({% else %}{{ v | tojson }}{% endif %}{% endmacro %})";

    return {
        {"plain", around(chatml, content, chatml_end)},
        {"hermes",
         around(chatml,
                think + content +
                    each_call(gap + R"({{ '<tool_call>\n{"name": "' + f.name + '", "arguments": ' }})" +
                              json + R"({{ '}\n</tool_call>' }})"),
                chatml_end)},
        {"qwen_xml",
         around(chatml,
                R"({{ '<think>\n' + m.reasoning_content | default('') + '\n</think>\n\n' }})" + content +
                    each_call(gap + R"({{ '<tool_call>\n<function=' + f.name + '>\n' }})" +
                              each_argument(
                                  R"({{ '<parameter=' + k + '>\n' }})"
                                  R"({{ v | tojson if v is mapping or (v is sequence and v is not string))"
                                  R"( else v }}{{ '\n</parameter>\n' }})") +
                              R"({{ '</function>\n</tool_call>' }})"),
                chatml_end, R"({{ '<think>\n' if enable_thinking else '<think>\n\n</think>\n\n' }})")},
        {"llama", around(R"(<|start_header_id|>assistant<|end_header_id|>\n\n)",
                         if_calls(each_call("{{ raise_exception('One call at most') if not loop.first }}"
                                            R"({"name": "{{ f.name }}", "parameters": )" +
                                            json + "}"),
                                  content),
                         "<|eot_id|>")},
        {"mistral_list",
         around("[/INST]",
                if_calls("[TOOL_CALLS][" +
                             each_call("{{ raise_exception('Nine letters') if c.id | length != 9 }}"
                                       R"({"name": "{{ f.name }}", "arguments": )" +
                                       json + R"(, "id": "{{ c.id }}"}{{ ']' if loop.last else ', ' }})"),
                         content),
                "</s>")},
        {"mistral_marks",
         around("[/INST]",
                "{% if m.content is string %}" + content +
                    "{% else %}[THINK]{{ m.content[0].thinking }}[/THINK]{{ m.content[1].text }}{% endif %}" +
                    each_call("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id[-9:] }}[ARGS]" + json),
                "</s>")},
        {"deepseek_r1",
         around(
             "<｜Assistant｜>",
             "{% if m.content is none %}<｜tool▁calls▁begin｜>" +
                 each_call(gap +
                           R"({{ '<｜tool▁call▁begin｜>function<｜tool▁sep｜>' + f.name + '\n```json\n' + )"
                           R"(f.arguments + '\n```<｜tool▁call▁end｜>' }})") +
                 "<｜tool▁calls▁end｜>{% else %}{{ m.content.split('</think>')[-1] }}{% endif %}",
             deepseek_end, R"({{ '<think>\n' if enable_thinking }})")},
        {"dsml",
         around(
             "<｜Assistant｜>",
             "{{ '<think>' + m.reasoning_content if m.reasoning_content }}</think>" + content +
                 if_calls(
                     R"({{ '\n\n<｜DSML｜calls>\n' }})" +
                     each_call(
                         R"({{ '<｜DSML｜invoke name="' + f.name + '">\n' }})" +
                         each_argument(
                             R"(<｜DSML｜parameter name="{{ k }}" string="{{ (v is string) | tojson }}">)" +
                             raw + R"({{ '</｜DSML｜parameter>\n' }})") +
                         R"({{ '</｜DSML｜invoke>\n' }})") +
                     "</｜DSML｜calls>"),
             deepseek_end, "{{ '<think>' if enable_thinking else '</think>' }}")},
        {"glm",
         around("<|assistant|>",
                R"({{ '\n<think>' }}{{ m.reasoning_content }}</think>{{ '\n' + m.content if m.content }})" +
                    each_call(R"({{ '\n<tool_call>' + f.name + '\n' }})" +
                              each_argument(R"({{ '<arg_key>' + k + '</arg_key>\n<arg_value>' }})" + raw +
                                            R"({{ '</arg_value>\n' }})") +
                              "</tool_call>"),
                "")},
        {"gemma",
         gemma_values +
             around(R"(<|turn>model\n)",
                    R"({{ '<|channel>thought\n' + m.reasoning + '\n<channel|>' if m.reasoning }})" + content +
                        each_call("<|tool_call>call:{{ f.name }}{{ show(f.arguments) }}<tool_call|>"),
                    R"(<turn|>\n)")},
        {"harmony",
         around("<|start|>assistant",
                "{% if m.thinking %}<|channel|>analysis<|message|>{{ m.thinking }}<|end|><|start|>assistant"
                "{% endif %}" +
                    if_calls("{% set f = m.tool_calls[0].function %} to=functions.{{ f.name }}"
                             "<|channel|>commentary json<|message|>" +
                                 json + "<|call|>",
                             "<|channel|>final<|message|>" + content + "<|return|>"),
                "")},
        {"kimi",
         around("<|im_assistant|>assistant<|im_middle|>",
                content + if_calls("<|tool_calls_section_begin|>" +
                                   each_call("<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>" +
                                             json + "<|tool_call_end|>") +
                                   "<|tool_calls_section_end|>"),
                "<|im_end|>")},
        {"python",
         around(chatml,
                content + if_calls("<|tool_call_start|>[" +
                                   each_call("{{ f.name }}(" +
                                             each_argument(
                                                 "{{ k }}={{ v | tojson }}{{ '' if loop.last else ', ' }}") +
                                             "){{ '' if loop.last else ', ' }}") +
                                   "]<|tool_call_end|>"),
                chatml_end)},
    };
}

std::vector<Family> read_shared() {
    // The program is in build/PRESET.
    const std::filesystem::path folder =
        std::filesystem::canonical("/proc/self/exe").parent_path() / "../../../shared/data/templates";
    std::vector<Family> families;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
        if (entry.path().extension() != ".jinja") continue;
        std::ifstream file(entry.path());
        families.push_back({entry.path().stem(), {std::istreambuf_iterator<char>(file), {}}});
    }
    std::ranges::sort(families, {}, &Family::name);
    return families;
}

}  // namespace

const std::vector<Family>& own_families() {
    static const std::vector<Family> families = write_families();
    return families;
}

const Family& family(std::string_view name) {
    const auto found = std::ranges::find(own_families(), name, &Family::name);
    if (found == own_families().end()) throw std::out_of_range(std::string(name));
    return *found;
}

const std::vector<Family>& shared_families() {
    static const std::vector<Family> families = read_shared();
    return families;
}

}  // namespace reprise::tools
