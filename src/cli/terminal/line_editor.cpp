#include "cli/terminal/line_editor.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/env_var.h"
#include "base/error.h"
#include "base/os/loaded_code.h"

namespace reprise::cli {
namespace {

constexpr int kHistoryLines = 1000;

/// libedit decodes by the locale, but messages are UTF-8 whatever that says. Other threads keep theirs.
class InUtf8 {
public:
    InUtf8() : utf8_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(utf8_)) {}
    InUtf8(const InUtf8&) = delete;
    InUtf8& operator=(const InUtf8&) = delete;
    ~InUtf8() {
        uselocale(before_);
        if (utf8_ != nullptr) freelocale(utf8_);
    }

private:
    locale_t utf8_;
    locale_t before_;
};

char* prompt_of(EditLine* editor) {
    void* prompt = nullptr;
    el_get(editor, EL_CLIENTDATA, &prompt);
    return static_cast<std::string*>(prompt)->data();
}

}  // namespace

struct LineEditor::State {
    std::string prompt;
    std::unique_ptr<History, void (*)(History*)> lines{history_init(), history_end};
    std::unique_ptr<EditLine, void (*)(EditLine*)> editor{el_init("reprise", stdin, stderr, stderr), el_end};
};

bool LineEditor::is_usable() {
    return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0;
}

// conda-forge's ncurses cannot read the system's descriptions, whose folders have other names, and the path
// to its own is wrong once it has been moved.
void LineEditor::set_environment() {
    const std::filesystem::path own =
        library_path(dlsym(RTLD_DEFAULT, "el_init")).parent_path() / "../share/terminfo";
    const std::string folders = fmt::format("{}:{}", env_var({"TERMINFO_DIRS"}).value_or(""), own.native());
    setenv("TERMINFO_DIRS", folders.c_str(), /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
}

LineEditor::LineEditor() {
    const InUtf8 locale;
    state_ = std::make_unique<State>();
    if (!state_->lines || !state_->editor) throw Error(ErrorKind::internal, "libedit failed to start");
    HistEvent event{};
    history(state_->lines.get(), &event, H_SETSIZE, kHistoryLines);
    EditLine* editor = state_->editor.get();
    el_set(editor, EL_CLIENTDATA, &state_->prompt);
    el_set(editor, EL_PROMPT, prompt_of);
    el_set(editor, EL_HIST, history, state_->lines.get());
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);  // It puts the terminal back, and then hands the signal on.
    // As in a shell. libedit's own ^W would cut the whole line, and a tab would be lost from pasted text.
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
    el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(std::string prompt) {
    const InUtf8 locale;
    state_->prompt = std::move(prompt);
    int count = 0;
    const char* text = el_gets(state_->editor.get(), &count);
    if (text == nullptr || count <= 0) return std::nullopt;
    std::string line = text;
    if (line.ends_with('\n')) line.pop_back();
    return line;
}

void LineEditor::remember(const std::string& line) {
    const InUtf8 locale;
    HistEvent event{};
    history(state_->lines.get(), &event, H_ENTER, line.c_str());
}

}  // namespace reprise::cli
