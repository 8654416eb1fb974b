#include "documents/extract/formats.h"

#include <fmt/format.h>
#include <libxml/xmlreader.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/os/mapped_memory.h"
#include "documents/extract/text.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;

/// libzip allocates memory for every entry when it opens an archive.
constexpr size_t kMaxEntries = 65'536;

/// A file and its unpacked XML share kMaxFileBytes, but a file that is full of pictures may still unpack this
/// much.
constexpr size_t kMinUnpackedBytes = 16 * kMiB;

/// Tab stops, what was deleted or moved away, and the second copy of a text box.
constexpr std::array kSkippedWordElements{"tabs"sv, "del"sv, "moveFrom"sv, "pPrChange"sv, "Fallback"sv};

[[noreturn]] void refuse_docx(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
}

void require_docx(bool holds) {
    if (!holds)
        refuse_docx("is a Word file or ZIP archive that is damaged, cut short or encrypted: save it again");
}

class Package {
public:
    /// `bytes` must outlive this.
    explicit Package(std::string_view bytes)
        : limit_(std::max(kMaxFileBytes - std::min(bytes.size(), kMaxFileBytes), kMinUnpackedBytes)),
          remaining_(limit_) {
        size_t entries = 0;
        for (size_t at = 0; (at = bytes.find("PK\1\2", at)) != std::string_view::npos; ++at) ++entries;
        if (entries > kMaxEntries)
            refuse_docx(fmt::format("is an archive of more than {} files: give one document", kMaxEntries));
        zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr);
        require_docx(source != nullptr);
        archive_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
        if (!archive_) zip_source_free(source);
        require_docx(archive_ != nullptr);
    }

    /// Nothing if there is no such part.
    std::optional<std::string> unpack(const char* name) {
        zip_stat_t info;
        if (zip_stat(archive_.get(), name, ZIP_FL_NOCASE, &info) != 0) return std::nullopt;
        if (info.size > remaining_)
            refuse_docx(
                fmt::format("unpacks to more than {} MiB: give a part of it", divide_up(limit_, kMiB)));
        remaining_ -= info.size;
        const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
            zip_fopen_index(archive_.get(), info.index, 0), zip_fclose);
        require_docx(file != nullptr);
        // Reading past the end verifies the CRC and the declared size.
        std::string part(info.size, '\0');
        char beyond = 0;
        // NOLINTNEXTLINE(clang-analyzer-nullability.NullablePassedToNonnull): require_docx() has checked it.
        require_docx(zip_fread(file.get(), part.data(), part.size()) == std::ssize(part) &&
                     zip_fread(file.get(), &beyond, 1) == 0);
        return part;
    }

private:
    std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
    size_t limit_;
    size_t remaining_;
};

class TextCollector {
public:
    std::string take() && { return std::move(text_); }

    void read(const std::string& xml) {
        const std::unique_ptr<xmlTextReader, void (*)(xmlTextReader*)> reader(
            xmlReaderForMemory(xml.data(), static_cast<int>(xml.size()), nullptr, nullptr,
                               XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING),
            xmlFreeTextReader);
        require_docx(reader != nullptr);
        int status = xmlTextReaderRead(reader.get());
        while (status == 1)
            status = visit(reader.get()) ? xmlTextReaderRead(reader.get()) : xmlTextReaderNext(reader.get());
        require_docx(status == 0);
    }

private:
    static std::string_view view(const xmlChar* text) {
        return text == nullptr ? "" : reinterpret_cast<const char*>(text);
    }

    /// Returns whether to look inside the node.
    bool visit(xmlTextReader* reader) {
        const int type = xmlTextReaderNodeType(reader);
        require_docx(type !=
                     XML_READER_TYPE_DOCUMENT_TYPE);  // Word writes none, and it could define entities.
        const std::string_view name = view(xmlTextReaderConstLocalName(reader));
        if (type == XML_READER_TYPE_ELEMENT) {
            if (std::ranges::contains(kSkippedWordElements, name)) return false;
            open(name);
            if (xmlTextReaderIsEmptyElement(reader) == 1) close(name);
        } else if (type == XML_READER_TYPE_END_ELEMENT) {
            close(name);
        } else if (is_in_text_ && type != XML_READER_TYPE_COMMENT) {
            text_ += view(xmlTextReaderConstValue(reader));
        }
        return true;
    }

    void open(std::string_view name) {
        is_in_text_ = name == "t";
        if (name == "tab") text_ += '\t';
        if (name == "br" || name == "cr") text_ += '\n';
        if (name == "noBreakHyphen") text_ += '-';
        if (name == "numPr") text_ += "- ";
        if (name == "tc") ++open_cells_;
    }

    void close(std::string_view name) {
        is_in_text_ = false;
        if (name == "p") text_ += open_cells_ > 0 ? ' ' : '\n';
        if (name != "tc" && name != "tr") return;
        if (text_.ends_with(name == "tc" ? ' ' : '\t')) text_.pop_back();
        text_ += name == "tc" ? '\t' : '\n';
        if (name == "tc") --open_cells_;
    }

    std::string text_;
    size_t open_cells_ = 0;
    bool is_in_text_ = false;
};

}  // namespace

std::string text_of_docx(std::string_view bytes) {
    Package package(bytes);
    std::optional<std::string> body = package.unpack("word/document.xml");
    if (!body) body = package.unpack("word/document2.xml");  // As Word on the web names it.
    if (!body)
        refuse_docx(
            "is a ZIP archive or an office file, but not a .docx: give its text, or save it as .docx or PDF");
    const std::array parts{std::move(body), package.unpack("word/footnotes.xml"),
                           package.unpack("word/endnotes.xml")};

    std::string text;
    for (const std::optional<std::string>& part : parts) {
        TextCollector collector;
        if (part) collector.read(*part);
        // Word stores the separator lines above the notes as notes too, without text.
        const std::string own = std::move(collector).take();
        const size_t end = own.find_last_not_of(" \t\n") + 1;
        if (end == 0) continue;
        if (!text.empty()) text += "\n\n";
        text += std::string_view(own).substr(0, end).substr(own.find_first_not_of('\n'));
    }
    return text;
}

}  // namespace reprise::documents
