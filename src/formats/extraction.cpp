#include "formats/extraction.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <spanstream>
#include <utility>

// A reply is a line that names its kind, lines of details, and then the text or the message.
namespace reprise::formats {
namespace {

std::string take_line(std::string_view& reply) {
    std::string line(reply.substr(0, reply.find('\n')));
    reply.remove_prefix(std::min(line.size() + 1, reply.size()));
    return line;
}

/// The reply comes from a process that has parsed a stranger's file, so nothing in it is taken on trust.
void require_sound_reply(bool holds) {
    if (!holds)
        throw Error(ErrorKind::internal, "got no sound reply from reprise-extract: install Reprise again");
}

std::vector<size_t> take_numbers(std::string_view& reply) {
    std::string line = take_line(reply);
    std::ispanstream stream(line);
    return {std::istream_iterator<size_t>(stream), {}};
}

template <class Enum>
Enum take_enum(std::string_view& reply, Enum last) {
    const std::vector<size_t> numbers = take_numbers(reply);
    require_sound_reply(numbers.size() == 1 && numbers[0] <= std::to_underlying(last));
    return static_cast<Enum>(numbers[0]);
}

}  // namespace

void refuse(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

void refuse_as(NotText::Reason reason) {
    if (reason == NotText::Reason::empty) throw NotText(reason, "is empty: give a file with text in it");
    throw NotText(reason, fmt::format("is binary data{}, not text: give a text, a PDF or an office file",
                                      reason == NotText::Reason::picture ? " (a picture)" : ""));
}

void limit_text_size(size_t bytes) {
    if (bytes > kMaxTextBytes)
        refuse(fmt::format("holds more than {} MiB of text: give a part of it", kMaxTextBytes / kMiB));
}

std::string serialize(const Extraction& extraction) {
    return fmt::format("text\n{}\n{}\n{}\n{}", extraction.media_type, fmt::join(extraction.page_starts, " "),
                       fmt::join(extraction.unread_pages, " "), extraction.text);
}

std::string serialize(const Error& failure) {
    if (const auto* not_text = dynamic_cast<const NotText*>(&failure))
        return fmt::format("not text\n{}\n{}", std::to_underlying(not_text->reason()), failure.what());
    return fmt::format("error\n{}\n{}", std::to_underlying(failure.kind()), failure.what());
}

Extraction parse_reply(std::string reply) {
    std::string_view rest = reply;
    const std::string kind = take_line(rest);
    if (kind == "not text") {
        const NotText::Reason reason = take_enum(rest, NotText::Reason::binary);
        throw NotText(reason, std::string(rest));
    }
    if (kind == "error") {
        const ErrorKind error_kind = take_enum(rest, ErrorKind::internal);
        throw Error(error_kind, std::string(rest));
    }
    Extraction extraction{
        .media_type = take_line(rest), .page_starts = take_numbers(rest), .unread_pages = take_numbers(rest)};
    const std::vector<size_t>& starts = extraction.page_starts;
    require_sound_reply(kind == "text" && std::ranges::is_sorted(starts) &&
                        (starts.empty() || starts.back() <= rest.size()));
    reply.erase(0, reply.size() - rest.size());
    extraction.text = std::move(reply);
    return extraction;
}

}  // namespace reprise::formats
