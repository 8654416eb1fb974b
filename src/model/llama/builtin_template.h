#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::model {

/// One of the chat formats that are built into llama.cpp. Any thread may use it.
class BuiltinTemplate {
public:
    static std::vector<std::string> builtin_names();

    /// `source` is a built-in name, or a model's Jinja template, which llama.cpp recognises but does not
    /// run.
    explicit BuiltinTemplate(std::string source) : source_(std::move(source)) {}

    [[nodiscard]] const std::string& source() const { return source_; }

    /// Throws an Error that says what to do, unless llama.cpp knows the format.
    void require_known() const;

    /// Neither text may hold a zero byte.
    struct Turn {
        std::string role;
        std::string content;
    };

    /// Renders the turns, followed by the assistant's generation prompt if `opens_answer`. Throws as
    /// require_known() does.
    [[nodiscard]] std::string render(std::span<const Turn> turns, bool opens_answer = true) const;

private:
    std::string source_;
};

}  // namespace reprise::model
