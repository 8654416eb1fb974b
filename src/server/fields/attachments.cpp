#include "server/fields/attachments.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/base64.h"
#include "base/log.h"
#include "documents/extract/text.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxNotes = 4096;

/// The same in every API. Empty unless the type is one of a file's content.
std::string_view medium_of(std::string_view type) {
    if (type.contains("image") || type.contains("screenshot")) return "An image";
    if (type.contains("audio")) return "A recording";
    if (type.contains("video")) return "A video";
    return type.contains("file") || type == "document" ? "A file" : "";
}

/// It does not give the failure, whose text changes with the part's position, so that the prefix is kept.
std::string note_for(const Field& part) {
    const std::string_view medium = medium_of(part_type(part));
    return fmt::format("[{} is left out here, as it could not be given to you.]",
                       medium.empty() ? "An attachment" : medium);
}

/// Whether an element of a tool's result is data that happens to have a `type`, such as a row of a listing,
/// and no attachment.
bool is_plain_data(const Field& part) {
    constexpr size_t kMaxBytes = 1024;
    constexpr std::array kPayloads{"image_url", "image", "file",  "file_id",     "file_data", "file_url",
                                   "source",    "data",  "audio", "input_audio", "audio_url", "video_url"};
    return part.is_object() &&
           std::ranges::none_of(kPayloads, [&](const char* name) { return static_cast<bool>(part[name]); }) &&
           part.json().size() <= kMaxBytes;
}

}  // namespace

std::string_view part_type(const Field& part) {
    return part.is_object() && part["type"].is_string() ? part["type"].string() : std::string_view();
}

chat::Part Attachments::stored_file(const Field& id) {
    chat::PromptDocument document = texts_.fetch(id.string(), id);
    return {.text = std::move(document.text),
            .document_id = id.string(),
            .document_name = std::move(document.name)};
}

chat::Part Attachments::inline_file(const Field& data, const Field& filename, const Field& media_type) {
    std::string_view digits = data.string();
    std::string type = media_type.string_or("");
    if (constexpr std::string_view kScheme = "data:"; digits.starts_with(kScheme) && digits.contains(',')) {
        type = digits.substr(kScheme.size(), digits.find(',') - kScheme.size());
        digits.remove_prefix(digits.find(',') + 1);
    }
    const std::optional<std::string> bytes = base64::decode(digits);
    if (!bytes) data.refuse("must be the file in base64");
    if (!documents::is_container(*bytes)) limit_text(data, bytes->size());
    const std::string name = fmt::format("`{}`", data.name());
    documents::Extraction file = documents::extract(*bytes, name, {filename.string_or(""), type});
    sources_.note_pages(file.text, std::move(file.page_starts));
    inline_bytes_ += file.text.size();
    if (inline_bytes_ > documents::kMaxTextBytes)
        refuse_total(data, "adds up to more text than any context holds");
    return {.text = std::move(file.text), .document_name = filename.string_or("")};
}

chat::Part Attachments::image(const Field& source) {
    return {.text = loaded_.images.marker, .image = images_.read(source)};
}

std::optional<std::string> Attachments::text_of_unknown(const Field& part) const {
    constexpr size_t kMaxTypedBytes = 16 * 1024UZ;  // A longer one is likely to hold a file.
    const std::string_view type = part_type(part);
    if (!type.empty() && part["text"].is_string()) return part["text"].string();
    if (messages_.back().role != chat::Role::tool || !medium_of(type).empty()) return std::nullopt;
    std::string text = part.is_string() ? part.string() : part.json();
    return type.empty() || text.size() <= kMaxTypedBytes ? std::optional(std::move(text)) : std::nullopt;
}

void Attachments::read_or_note(const Field& part, const std::function<void()>& read) {
    try {
        read();
    } catch (const ContextOverflow&) {
        throw;  // It makes an agent shorten its history.
    } catch (const TotalExceeded&) {
        throw;
    } catch (const Error& failure) {
        const bool is_ours =
            failure.kind() == ErrorKind::unavailable || failure.kind() == ErrorKind::internal;
        if (!is_ours && messages_.back().role == chat::Role::tool && is_plain_data(part)) {
            messages_.back().parts.push_back({.text = part.json()});
            return;
        }
        if (is_ours || ++notes_ > kMaxNotes) throw;
        if (std::exchange(failed_message_, messages_.size()) != messages_.size()) {
            failure_ = std::current_exception();
            reason_ = failure.what();
        }
        if (part) messages_.back().parts.push_back({.text = note_for(part)});
    }
}

void Attachments::refuse_newest() const {
    if (failed_message_ == messages_.size() && messages_.back().role == chat::Role::user)
        std::rethrow_exception(failure_);
}

void Attachments::log_notes() const {
    if (notes_ > 0) log::warning("parts of the messages are left out ({} in all): {}", notes_, reason_);
}

}  // namespace reprise::server
