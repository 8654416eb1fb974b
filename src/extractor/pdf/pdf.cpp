#include <fmt/format.h>
#include <poppler/cpp/poppler-document.h>
#include <poppler/cpp/poppler-page.h>
#include <unicode/unistr.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "extractor/limits.h"
#include "extractor/pdf/page.h"
#include "extractor/pdf/scans.h"
#include "extractor/readers.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

/// A page with less text than this, apart from its margins, may be a scan with the stamp of an app or a
/// court.
constexpr size_t kMaxStampBytes = 300;

/// How much of a page a scan covers at least.
constexpr double kMinScanShare = 1.0 / 3;

void require_sound_pdf(bool holds) {
    if (!holds) refuse("is a PDF file that is damaged or cut short: save it again");
}

std::unique_ptr<poppler::document> open_pdf(std::string_view bytes) {
    // It needs these files for Chinese, Japanese and Korean. conda-forge's build fails to find them itself.
    poppler::set_data_dir(library_prefix() / "share/poppler");
    std::unique_ptr<poppler::document> document(
        poppler::document::load_from_raw_data(bytes.data(), static_cast<int>(bytes.size())));
    require_sound_pdf(document != nullptr);
    if (document->is_locked()) refuse("is a PDF file with a password: give a copy without one");
    require_sound_pdf(document->pages() > 0);
    return document;
}

Phrase word_of(const poppler::text_box& box) {
    const poppler::ustring units = box.text();
    std::string text;
    icu::UnicodeString(units.data(), static_cast<int32_t>(units.size())).toUTF8String(text);
    // A font without a map to Unicode gives these.
    std::erase_if(text, [](unsigned char byte) { return byte < ' '; });

    Extent x{box.bbox().left(), box.bbox().right()};
    Extent y{box.bbox().top(), box.bbox().bottom()};
    // Text in each other direction is turned upright, and moved far below so that it shares no row.
    constexpr double kFarBelow = 100'000;
    for (int turn = 0; turn < box.rotation(); ++turn) x = std::exchange(y, {-x.high, -x.low});
    y = {y.low + box.rotation() * kFarBelow, y.high + box.rotation() * kFarBelow};
    return {.text = with_private_codes_resolved(box.get_font_name(), text),
            .x = x,
            .y = y,
            .font_size = box.get_font_size(),
            .has_space_after = box.has_space_after()};
}

bool has_only_stamps(const std::vector<Phrase>& words, const poppler::page& page) {
    const bool is_turned =
        page.orientation() == poppler::page::landscape || page.orientation() == poppler::page::seascape;
    const double height = is_turned ? page.page_rect().width() : page.page_rect().height();
    size_t bytes = 0;
    for (const Phrase& word : words)
        bytes += word.y.overlaps({0.15 * height, 0.85 * height}) ? word.text.size() : 0;
    return bytes < kMaxStampBytes;
}

class PdfReader {
public:
    explicit PdfReader(std::string_view bytes) : bytes_(bytes), document_(open_pdf(bytes)) {}

    Extraction read() && {
        for (int index = 0; index < document_->pages(); ++index) {
            const std::unique_ptr<poppler::page> page(document_->create_page(index));
            require_sound_pdf(page != nullptr);
            read_page(*page, static_cast<size_t>(index) + 1);
        }
        if (!has_text_ && !extraction_.unread_pages.empty()) {
            refuse(fmt::format("is a PDF file with no text, as scanned pages are: {}, or run OCR on it first",
                               find_program("tesseract")
                                   ? "name their language for tesseract in REPRISE_OCR_LANGUAGES"
                                   : "install tesseract"));
        }
        return std::move(extraction_);
    }

private:
    void read_page(const poppler::page& page, size_t number) {
        const std::vector<poppler::text_box> boxes = page.text_list(poppler::page::text_list_include_font);
        std::vector<Phrase> words;
        for (const poppler::text_box& box : boxes) {
            if (Phrase word = word_of(box); !word.text.empty()) words.push_back(std::move(word));
        }
        std::string text = lay_out_page(words, tables_);
        has_text_ = has_text_ || !text.empty();
        if (text.empty() ? !is_blank(page)
                         : has_only_stamps(words, page) && is_mostly_pictures(page, number)) {
            const std::vector<poppler::text_box> none;
            const std::string scanned = lay_out_page(recognize(page, text.empty() ? none : boxes), tables_);
            has_text_ = has_text_ || !scanned.empty();
            if (scanned.empty()) extraction_.unread_pages.push_back(number);
            if (!text.empty()) text += "\n\n";
            text += scanned.empty() ? fmt::format("[Page {} holds a picture that was not read.]", number)
                                    : scanned;
        }
        add_page(extraction_, text);
    }

    bool is_mostly_pictures(const poppler::page& page, size_t number) {
        if (!picture_areas_) picture_areas_ = picture_areas(bytes_);
        return (*picture_areas_)[number] >=
               kMinScanShare * page.page_rect().width() * page.page_rect().height();
    }

    std::string_view bytes_;
    std::unique_ptr<poppler::document> document_;
    std::optional<std::map<size_t, double>> picture_areas_;
    TableFinder tables_;
    Extraction extraction_;
    bool has_text_ = false;
};

}  // namespace

Extraction read_pdf(std::string_view bytes) {
    return PdfReader(bytes).read();
}

}  // namespace reprise::extractor
