#include "documents/saved_answers.h"

#include <span>

#include "base/os/file.h"

namespace reprise::documents {

std::optional<std::string> SavedAnswers::find(const Name& name) const try {
    File file = File::open(file_of(name), env());
    std::string answer(file.stamp().bytes, '\0');
    answer.resize(file.read(std::as_writable_bytes(std::span(answer))));
    return answer;
} catch (const IoError&) {
    return std::nullopt;
}

void SavedAnswers::save(const Name& name, std::string_view answer) const {
    write(name, {std::as_bytes(std::span(answer))});
}

void SavedAnswers::remove(const Name& name) const {
    env().remove(file_of(name));
}

}  // namespace reprise::documents
