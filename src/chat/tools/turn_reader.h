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

/// The parser's state machine. It sees one byte at a time, so its output cannot depend on how the text was
/// chunked.
class TurnReader {
public:
    /// The first three arguments must outlive the reader.
    TurnReader(const Syntax& syntax, const TurnOptions& turn_options, const Delimiters& delimiters,
               const Opening& opening);

    void push(char byte);
    void finish();

    /// Returns the deltas since the last call. Call it only at a UTF-8 character boundary.
    std::vector<Delta> take();

    [[nodiscard]] bool is_in_call() const { return is_in_call_; }

private:
    enum class State : uint8_t { between, reasoning, content, arguments, after_arguments };

    void advance(bool is_last);
    /// Returns false if it needs more text to decide.
    bool follow_delimiter(bool is_last);
    void follow(const Delimiter& delimiter, const PatternMatch& found);
    void go_on_without_delimiter();
    [[nodiscard]] const std::vector<Delimiter>& current_delimiters() const;

    void start_reasoning(std::string_view indent);
    void read_reasoning(char byte);
    void end_reasoning(std::string_view marker);
    void start_content(std::string_view indent);
    void start_call(const PatternMatch& found);
    void read_arguments();

    void start_tentative_calls();
    void drop_tentative_calls();

    [[nodiscard]] std::string id_of(const PatternMatch& found);
    void emit(Delta::Kind kind, std::string_view text);

    const Syntax& syntax_;
    const TurnOptions& turn_options_;
    const Delimiters& delimiters_;

    State state_ = State::between;
    std::string held_;    ///< Bytes that may be the start of a delimiter.
    std::string indent_;  ///< The indent of content that follows without a marker.
    Trimmer trimmer_;
    std::unique_ptr<ArgumentReader> arguments_;
    bool has_calls_ = false;
    bool has_text_ = false;  ///< Whether there has been any content or reasoning.
    bool is_in_call_ = false;
    std::set<std::string> ids_;

    /// Parses calls that appear inside reasoning. They count only if the turn ends with them, which means
    /// that the model forgot to close its reasoning. Until that is known, their text is withheld.
    std::unique_ptr<TurnReader> tentative_calls_;
    std::string withheld_;

    std::vector<Delta> deltas_;
};

}  // namespace reprise::tools
