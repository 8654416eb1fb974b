#pragma once

#include <memory>
#include <optional>
#include <string>

namespace reprise::cli {

/// Reads lines from a terminal, with editing and a history. It draws on stderr, so that stdout may be a file.
class LineEditor {
public:
    /// Whether the standard input and stderr are terminals.
    static bool is_usable();

    /// Tells libedit where the descriptions of terminals are. Call it while there is one thread.
    static void set_environment();

    LineEditor();
    LineEditor(const LineEditor&) = delete;
    LineEditor& operator=(const LineEditor&) = delete;
    ~LineEditor();

    /// The line without its end. Nothing at the end of input, or if a signal came first.
    std::optional<std::string> read(std::string prompt);

    /// Lets the up arrow find `line`.
    void remember(const std::string& line);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace reprise::cli
