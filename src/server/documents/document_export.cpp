#include "server/documents/document_export.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/base64.h"
#include "documents/document_db.h"
#include "documents/ids.h"
#include "server/documents/document_json.h"

namespace reprise::server {
namespace {

/// The last second of the year 9999.
constexpr int64_t kLatestTime = 253'402'300'799;

bool starts_code_point(char byte) {
    return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U;
}

void read_exported_file(const Field& json, documents::Document& document) {
    const Field original = json["original"];
    documents::FileInfo& file = document.info.metadata.file;
    file = {.hash = original["hash"].string(),
            .name = original["name"].string_or(""),
            .media_type = original["media_type"].string(),
            .encoding = original["encoding"].string_or(""),
            .extractor = original["extractor"].integer(0),
            .page_starts = read_page_starts(json["page_starts"], document.text)};
    for (const Field& page : json["unread_pages"].elements_if_any())
        file.unread_pages.push_back(page.integer(1, std::ssize(file.page_starts)));
    if (file.hash != document.info.hash) {
        std::optional<std::string> bytes = base64::decode(original["data"].string());
        if (!bytes || documents::hash_of(*bytes) != file.hash)
            original["data"].refuse("does not match its `hash`, so it is damaged");
        if (bytes->size() > documents::kMaxFileBytes) original["data"].refuse("is larger than a file may be");
        document.original = *std::move(bytes);
    }
    file.bytes = std::ssize(document.info.has_original() ? document.original : document.text);
}

}  // namespace

std::vector<size_t> read_page_starts(const Field& field, std::string_view text) {
    std::vector<size_t> starts;
    size_t byte = 0;
    int64_t code_point = 0;
    for (const Field& start : field.elements_if_any()) {
        for (const int64_t wanted = start.integer(code_point); code_point < wanted; ++code_point) {
            if (byte == text.size()) start.refuse("is past the end of the text");
            byte = std::find_if(text.begin() + byte + 1, text.end(), starts_code_point) - text.begin();
        }
        starts.push_back(byte);
    }
    return starts;
}

Json page_starts_json(const documents::Document& document) {
    Json starts = Json::array();
    const std::string_view text = document.text;
    size_t byte = 0;
    size_t code_point = 0;
    for (const size_t start : document.info.metadata.file.page_starts) {
        const std::string_view page = text.substr(byte, start - byte);
        byte += page.size();
        code_point += std::ranges::count_if(page, starts_code_point);
        starts.push_back(code_point);
    }
    return starts;
}

Json export_json(const documents::Document& document) {
    const Json entry = document_json({.info = document.info});
    Json json;
    for (const char* name : {"object", "id", "hash", "for", "source", "filename", "created_at", "updated_at",
                             "original", "unread_pages"})
        json[name] = entry.at(name);
    json["purpose"] = document.info.metadata.purpose;
    if (document.info.metadata.expires_at != 0) json["expires_at"] = document.info.metadata.expires_at;
    json["page_starts"] = page_starts_json(document);
    json["text"] = document.text;
    if (document.info.has_original()) json["original"]["data"] = base64::encode(document.original);
    return json;
}

documents::Document read_export(const Field& json) {
    // Not one nested initialiser: GCC 16 destroys its inner members twice if a later one throws.
    documents::Document document{.text = json["text"].string()};
    document.info.id = json["id"].string();
    document.info.created_at = json["created_at"].integer(0, kLatestTime);
    document.info.updated_at = json["updated_at"].integer(0, kLatestTime);
    document.info.hash = json["hash"].string();
    document.info.metadata = {.use = json["for"].string(),
                              .filename = json["filename"].string_or(""),
                              .purpose = json["purpose"].string_or(""),
                              .source = json["source"].string_or("")};
    if (const Field expiry = json["expires_at"])
        document.info.metadata.expires_at = expiry.integer(0, kLatestTime);
    documents::require_valid_id(document.info.id);
    require_valid_use(document.info.metadata.use);
    if (document.text.empty() || document.text.size() > documents::kMaxFileBytes)
        json["text"].refuse("is empty, or larger than a file may be");
    if (documents::hash_of(document.text) != document.info.hash)
        json["text"].refuse("does not match its `hash`, so it is damaged");
    if (json["original"]) read_exported_file(json, document);
    return document;
}

}  // namespace reprise::server
