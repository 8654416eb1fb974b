#include "documents/extract/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <ranges>
#include <semaphore>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/env.h"
#include "base/os/file.h"
#include "base/printable.h"
#include "formats/encoding.h"

namespace reprise::documents {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanLimitAddressSpace = false;  // A sanitizer reserves terabytes.
#else
constexpr bool kCanLimitAddressSpace = true;
#endif

/// The extractor keeps to its own limits of time. This one is for when it hangs.
constexpr std::chrono::minutes kExtractorTimeout(15);

constexpr ptrdiff_t kMaxExtractors = 4;

Extraction run_extractor(const formats::IdentifiedFile& file, std::string_view encoding,
                         const ExtractionLimits& limits) try {
    static const std::filesystem::path program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("reprise-extract");
    // Each may take all the memory that its limit allows, so further files wait.
    static std::counting_semaphore<> turns(kMaxExtractors);
    turns.acquire();
    const std::unique_ptr<std::counting_semaphore<>, void (*)(std::counting_semaphore<>*)> turn(
        &turns, [](auto* held) { held->release(); });
    auto [status, reply] =
        Env::system().run({.program = program,
                           .arguments = {fmt::to_string(std::to_underlying(file.format())),
                                         fmt::to_string(limits.time.count()), std::string(encoding)},
                           .input = file.content(),
                           .timeout = kExtractorTimeout,
                           .max_output_bytes = 2 * kMaxTextBytes,
                           .max_memory_bytes = kCanLimitAddressSpace ? limits.address_space : UINT64_MAX});
    if (status == ProcessResult::Status::timed_out) formats::refuse(formats::kTakesTooLong);
    if (status != ProcessResult::Status::succeeded)
        formats::refuse("is damaged, or needs too much memory to read: save it again, or give a part of it");
    return formats::parse_reply(std::move(reply));
} catch (const IoError& error) {
    throw Error(ErrorKind::unavailable,
                fmt::format("cannot be given to reprise-extract, which belongs beside reprise: {}",
                            error.code().message()));
}

}  // namespace

Extraction extract(std::string_view bytes, std::string_view name, const FileHints& hints,
                   const ExtractionLimits& limits) {
    if (!hints.encoding.empty()) check_encoding(hints.encoding);
    try {
        formats::IdentifiedFile file(bytes, hints);
        if (file.format() != formats::Format::text) return run_extractor(file, hints.encoding, limits);
        return {.text = std::move(file).text(), .media_type = "text/plain"};
    } catch (const NotText& failure) {
        throw NotText(failure.reason(), fmt::format("{} {}", name, failure.what()));
    } catch (const Error& failure) {
        throw Error(failure.kind(), fmt::format("{} {}", name, failure.what()));
    }
}

std::string decode_text(std::string_view bytes, std::string_view name, const FileHints& hints) {
    return extract(bytes, name, hints).text;
}

std::string describe_unread(std::span<const size_t> pages) {
    std::vector<std::string> ranges;
    for (const auto run :
         std::views::chunk_by(pages, [](size_t page, size_t next) { return next == page + 1; }))
        ranges.push_back(run.size() == 1 ? fmt::to_string(run.front())
                                         : fmt::format("{} to {}", run.front(), run.back()));
    return fmt::format(fmt::runtime(pages.size() == 1 ? "page {} holds a picture that was not read: {}"
                                                      : "pages {} hold pictures that were not read: {}"),
                       fmt::join(ranges, ", "),
                       "for scans, install tesseract with their language, or run OCR on the file");
}

void check_encoding(std::string_view name) {
    if (!formats::is_encoding(name)) {
        throw Error(ErrorKind::invalid,
                    fmt::format("`{}` is not an encoding: give a name such as windows-1250 or Shift_JIS",
                                escape_controls(name.substr(0, 64))));
    }
}

std::string read_bytes(const std::filesystem::path& path) {
    File file = File::open(path);
    std::string bytes;
    std::string block(64 * 1024UZ, '\0');
    while (const size_t count = file.read(std::as_writable_bytes(std::span(block)))) {
        bytes.append(block, 0, count);
        if (bytes.size() > kMaxFileBytes) break;
    }
    return bytes;
}

std::string read_text(const std::filesystem::path& path) {
    return decode_text(read_bytes(path), path.native(), {.filename = path.native()});
}

}  // namespace reprise::documents
