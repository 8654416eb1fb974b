// reprise-extract FORMAT MILLISECONDS ENCODING
//
// Reads one file from stdin, and writes a reply of formats/extraction.h to stdout. Only `reprise` runs it, to
// keep the parsers of files out of its own process.

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <new>
#include <span>
#include <string>

#include "base/strings.h"
#include "extractor/limits.h"
#include "extractor/readers.h"

namespace {

using namespace reprise;  // NOLINT(google-build-using-namespace)

std::string reply(formats::Format format, std::string_view encoding) try {
    // It is a file in memory, so its size is known.
    std::string content(static_cast<size_t>(lseek(STDIN_FILENO, 0, SEEK_END)), '\0');
    if (pread(STDIN_FILENO, content.data(), content.size(), 0) != std::ssize(content))
        throw Error(ErrorKind::internal, "did not reach reprise-extract whole");
    return formats::serialize(extractor::read(format, content, encoding));
} catch (const Error& failure) {
    return formats::serialize(failure);
} catch (const std::bad_alloc&) {
    return formats::serialize(Error(ErrorKind::invalid, "needs too much memory to read: give a part of it"));
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the parent reports a crash.
    const std::span arguments(argv, static_cast<size_t>(argc));
    const auto format = argc == 4 ? parse_number<uint8_t>(arguments[1], 10) : std::nullopt;
    const auto milliseconds = argc == 4 ? parse_number<int64_t>(arguments[2], 10) : std::nullopt;
    if (!format || !milliseconds) {
        std::fputs("reprise-extract is run by reprise. To read a file, use `reprise doc add`.\n", stderr);
        return 2;
    }
    extractor::confine(std::chrono::milliseconds(*milliseconds));
    const std::string output = reply(static_cast<formats::Format>(*format), arguments[3]);
    extractor::restart_timer();
    return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : 1;
}
