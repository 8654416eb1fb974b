#include "extractor/readers.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/utf8.h"
#include "extractor/limits.h"
#include "extractor/office/office.h"
#include "extractor/office/package.h"

namespace reprise::extractor {
namespace {

using formats::Format;
using formats::NotText;

/// Appends a block in the normal form, and returns where it starts.
size_t append_block(std::string& text, std::string_view block) {
    std::string clean = utf8::repair(block);
    std::erase_if(clean, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
    clean.erase(clean.find_last_not_of(" \t\n") + 1);
    if (clean.empty()) return text.size();
    if (!text.empty()) text += '\n';
    const size_t start = text.size();
    text.append(clean) += '\n';
    formats::limit_text_size(text.size());
    return start;
}

Extraction without_pages(std::string media_type, std::string_view text) {
    Extraction extraction{.media_type = std::move(media_type)};
    append_block(extraction.text, text);
    return extraction;
}

Extraction with_type(std::string media_type, Extraction extraction) {
    extraction.media_type = std::move(media_type);
    return extraction;
}

std::string read_epub(Package& package, std::string_view bytes) {
    std::string style_sheets;  // pandoc keeps the classes, but not what they stand for.
    for (const std::string& name : package.names()) {
        if (name == "META-INF/rights.xml") refuse("is a book with copy protection: give a copy without it");
        if (name.ends_with(".css")) style_sheets += package.unpack(name).value_or("");
    }
    return read_html(fmt::format("<style>{}</style>{}", style_sheets, html_from_pandoc(bytes, "epub")));
}

Extraction read_zip(std::string_view bytes) {
    Package package(bytes);
    const std::string type = package.unpack("mimetype").value_or("");
    if (type.starts_with("application/epub+zip")) {
        return without_pages("application/epub+zip", read_epub(package, bytes));
    }
    const std::string open_document = "application/vnd.oasis.opendocument.";
    if (type.starts_with(open_document + "text"))
        return without_pages(open_document + "text", read_odt(package));
    if (type.starts_with(open_document))
        refuse("is an OpenDocument file, but not a text: save it as .xlsx, .pptx or PDF");

    const Part main = Part::main_of(package);
    const std::string office = "application/vnd.openxmlformats-officedocument.";
    if (is(main.root(), "document"))
        return without_pages(office + "wordprocessingml.document", read_docx(main));
    if (is(main.root(), "workbook")) return with_type(office + "spreadsheetml.sheet", read_xlsx(main));
    if (is(main.root(), "presentation"))
        return with_type(office + "presentationml.presentation", read_pptx(main));
    require_sound(main.root().empty());
    throw NotText(NotText::Reason::binary, "is a ZIP archive, not a document: unpack it, and give its files");
}

Extraction read_format(Format format, std::string_view content, std::string_view encoding) {
    switch (format) {
        case Format::text:
            return without_pages("text/plain", content);
        case Format::html:
            return without_pages("text/html", read_html(content));
        case Format::notebook:
            return without_pages("application/x-ipynb+json", read_html(html_from_pandoc(content, "ipynb")));
        case Format::mail:
            return without_pages("message/rfc822", read_mail(content, encoding));
        case Format::rtf:
            return without_pages("application/rtf", read_rtf(content));
        case Format::pdf:
            return with_type("application/pdf", read_pdf(content));
        case Format::zip:
            return read_zip(content);
    }
    return {};
}

}  // namespace

Extraction read(Format format, std::string_view content, std::string_view encoding) {
    Extraction extraction = read_format(format, content, encoding);
    if (!extraction.text.empty()) return extraction;
    if (format != Format::html) formats::refuse_as(NotText::Reason::empty);
    throw NotText(NotText::Reason::empty,
                  "is an HTML page with no text: if a script writes that, save the page from a browser");
}

std::string read_embedded(std::string_view bytes, const formats::FileHints& hints) {
    constexpr size_t kMaxDepth = 32;
    static size_t depth = 0;
    if (depth == kMaxDepth) refuse("holds files within files too deeply: give the inner ones");
    const std::unique_ptr<size_t, void (*)(size_t*)> level(&++depth, [](size_t* count) { --*count; });
    try {
        const formats::IdentifiedFile file(bytes, hints);
        return read(file.format(), file.content(), hints.encoding).text;
    } catch (const NotText& failure) {
        if (failure.reason() != NotText::Reason::empty) throw;
        return {};
    }
}

std::string html_from_pandoc(std::string_view bytes, const std::string& format) {
    auto [status, page] = run_program(
        "pandoc",
        {"--sandbox", "--from", format, "--to", "html", "--wrap=none", "--syntax-highlighting=none"}, bytes);
    if (status == ProcessResult::Status::timed_out) refuse(formats::kTakesTooLong);
    if (status == ProcessResult::Status::output_too_long) formats::limit_text_size(formats::kMaxFileBytes);
    if (status == ProcessResult::Status::failed) {
        refuse(
            fmt::format("is an .{} file that is damaged, or needs too much memory to read: save it again, or "
                        "give a part of it",
                        format));
    }
    return std::move(page);
}

void add_page(Extraction& extraction, std::string_view text) {
    extraction.page_starts.push_back(append_block(extraction.text, text));
}

}  // namespace reprise::extractor
