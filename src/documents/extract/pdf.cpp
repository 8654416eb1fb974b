#include "documents/extract/formats.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <vector>

#include "base/error.h"
#include "base/os/env.h"
#include "base/utf8.h"
#include "documents/extract/text.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxAddressSpace = 1024 * kMiB;

[[noreturn]] void refuse_pdf(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

fs::path find_pdftotext() {
    std::vector<fs::path> folders;
    const char* listed = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): only main() sets any.
    for (const auto folder : std::views::split(std::string_view(listed != nullptr ? listed : ""), ':'))
        folders.emplace_back(std::string_view(folder));
    if (Dl_info library{}; dladdr(dlsym(RTLD_DEFAULT, "zip_open_from_source"), &library) != 0)
        folders.push_back(fs::path(library.dli_fname).parent_path().parent_path() / "bin");
    for (const fs::path& folder : folders) {
        // A relative one is wherever the user's files lie.
        if (folder.is_absolute() && Env::system().can_access(folder / "pdftotext", Env::Access::execute))
            return folder / "pdftotext";
    }
    throw Error(ErrorKind::unsupported,
                "is a PDF file, and pdftotext is not on PATH: install poppler, or give the text");
}

ProcessResult run_pdftotext(std::string_view bytes, std::chrono::seconds time_limit) try {
    return Env::system().run({.program = find_pdftotext(),
                              .arguments = {"-q", "-enc", "UTF-8", "-nopgbrk", "-", "-"},
                              .input = bytes,
                              .timeout = time_limit,
                              .max_output_bytes = kMaxTextBytes,
                              .max_memory_bytes = kMaxAddressSpace});
} catch (const IoError& error) {
    throw Error(ErrorKind::unavailable,
                fmt::format("cannot be given to pdftotext: {}", error.code().message()));
}

}  // namespace

std::string text_of_pdf(std::string_view bytes, std::chrono::seconds time_limit) {
    const auto [status, output] = run_pdftotext(bytes, time_limit);
    if (status == ProcessResult::Status::timed_out)
        refuse_pdf("is a PDF file that takes too long to read: give fewer pages, or the text");
    if (status == ProcessResult::Status::output_too_long)
        refuse_pdf(fmt::format("holds more than {} MiB of text: give a part of it", kMaxTextBytes / kMiB));
    if (status == ProcessResult::Status::failed) {
        refuse_pdf(bytes.contains("/Encrypt") ? "is a PDF file with a password: give a copy without one"
                                              : "is a PDF file that is damaged or cut short: save it again");
    }
    std::string text = utf8::repair(output);
    // Fonts for formulas map some of their symbols to these.
    std::erase_if(text, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
    text.erase(text.find_last_not_of(" \t\n") + 1);
    if (text.empty()) refuse_pdf("is a PDF file with no text, as scanned pages are: run OCR on it first");
    return text;
}

}  // namespace reprise::documents
