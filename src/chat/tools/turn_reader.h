#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/argument_reader.h"
#include "chat/tools/delimiters.h"
#include "chat/tools/parser.h"
#include "chat/tools/reasoning.h"
#include "chat/tools/text.h"

namespace reprise::tools {

/// The parser's state machine. It sees one byte at a time, so it cannot depend on how the text was cut.
class TurnReader {
public:
    /// The first three must outlive the reader.
    TurnReader(const Syntax& syntax, const Expectation& expectation, const Delimiters& delimiters,
               const Opening& opening);

    void push(char byte);
    void finish();

    /// What has come out since the last time. Take it between characters.
    std::vector<Delta> take();

    [[nodiscard]] bool is_in_call() const { return is_in_call_; }

private:
    enum class State : uint8_t { between, reasoning, content, arguments, after_arguments };

    void advance(bool is_last);
    /// False if it must wait for more.
    bool follow_delimiter(bool is_last);
    void follow(const Delimiter& delimiter, const PatternMatch& found);
    void go_on_without_delimiter();
    [[nodiscard]] const std::vector<Delimiter>& current_delimiters() const;

    void start_reasoning(std::string_view indent);
    void read_reasoning(char byte);
    void end_reasoning(std::string_view mark);
    void start_content(std::string_view indent);
    void start_call(const PatternMatch& found);
    void read_arguments();

    void start_draft();
    void give_up_draft();

    [[nodiscard]] std::string id_of(const PatternMatch& found);
    void emit(Delta::Kind kind, std::string_view text);

    const Syntax& syntax_;
    const Expectation& expectation_;
    const Delimiters& delimiters_;

    State state_ = State::between;
    std::string held_;    ///< What may be the start of a cue.
    std::string indent_;  ///< Of content that follows without a mark.
    Trimmer trimmer_;
    std::unique_ptr<ArgumentReader> arguments_;
    bool has_calls_ = false;
    bool has_text_ = false;  ///< Any content or reasoning.
    bool is_in_call_ = false;
    std::set<std::string> ids_;

    /// Reads calls that stand in reasoning. They count only if the turn ends with them: the model has then
    /// forgotten to close its reasoning. Until that is known, their text is withheld.
    std::unique_ptr<TurnReader> draft_;
    std::string withheld_;

    std::vector<Delta> deltas_;
};

}  // namespace reprise::tools
