#include "extractor/pdf/scans.h"

#include <fmt/format.h>
#include <poppler/cpp/poppler-image.h>
#include <poppler/cpp/poppler-page-renderer.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <ranges>
#include <sstream>
#include <string>

#include "base/env_var.h"
#include "extractor/limits.h"
#include "formats/extraction.h"

namespace reprise::extractor {
namespace {

constexpr double kPointsPerInch = 72;
constexpr char kWhite = '\xFF';

/// After this, the remaining scans of a file are left unread.
constexpr std::chrono::minutes kMaxOcrTime(10);

/// The mean of tesseract's confidence, out of 100, below which a page's words are mostly wrong.
constexpr double kMinOcrConfidence = 65;

using Fields = std::vector<std::string>;

/// The lines of a program's output, each split at white space.
std::vector<Fields> fields_of(const std::string& output) {
    std::vector<Fields> lines;
    for (const auto line : std::views::split(output, '\n')) {
        std::istringstream stream{std::string(std::string_view(line))};
        lines.emplace_back(std::istream_iterator<std::string>(stream), std::istream_iterator<std::string>());
    }
    return lines;
}

double number_in(const std::string& field) {
    return std::strtod(field.c_str(), nullptr);
}

/// A page in shades of grey, row by row.
struct Bitmap {
    double pixels_per_point = 0;
    int width = 0;
    int height = 0;
    std::string pixels;

    void erase(const poppler::rectf& box) {
        const auto pixel = [&](double points, int size) {
            return static_cast<int>(std::clamp(points * pixels_per_point, 0.0, static_cast<double>(size)));
        };
        const int left = pixel(box.left() - 1, width);
        for (int y = pixel(box.top() - 1, height); y < pixel(box.bottom() + 1, height); ++y)
            std::fill_n(pixels.begin() + y * width + left, pixel(box.right() + 1, width) - left, kWhite);
    }
};

/// A page that is larger than A4 or Letter gets no more pixels than those.
Bitmap render(const poppler::page& page, double dots_per_inch) {
    constexpr double kLongestSide = 842;
    const poppler::rectf size = page.page_rect();
    dots_per_inch *= kLongestSide / std::max({size.width(), size.height(), kLongestSide});
    poppler::page_renderer renderer;
    renderer.set_image_format(poppler::image::format_gray8);
    renderer.set_render_hints(poppler::page_renderer::antialiasing |
                              poppler::page_renderer::text_antialiasing);
    const poppler::image image = renderer.render_page(&page, dots_per_inch, dots_per_inch);
    Bitmap bitmap{
        .pixels_per_point = dots_per_inch / kPointsPerInch, .width = image.width(), .height = image.height()};
    for (int y = 0; y < image.height(); ++y)
        bitmap.pixels.append(image.const_data() + y * image.bytes_per_row(),
                             static_cast<size_t>(image.width()));
    return bitmap;
}

std::vector<Phrase> parse_recognized(const std::string& table, double pixels_per_point) {
    enum Field : uint8_t { level = 0, left = 6, top = 7, width = 8, height = 9, confidence = 10, text = 11 };
    std::vector<Phrase> words;
    double total_confidence = 0;
    Extent line;
    for (const Fields& fields : fields_of(table)) {
        const auto extent = [&](Field start, Field size) {
            return Extent{number_in(fields[start]) / pixels_per_point,
                          (number_in(fields[start]) + number_in(fields[size])) / pixels_per_point};
        };
        if (fields.size() == text && fields[level] == "4") {
            line = extent(top, height);
            if (!words.empty()) words.back().has_space_after = false;
        } else if (fields.size() > text && fields[level] == "5") {
            words.push_back(
                {.text = fields[text], .x = extent(left, width), .y = line, .has_space_after = true});
            total_confidence += number_in(fields[confidence]);
        }
    }
    if (total_confidence < kMinOcrConfidence * static_cast<double>(words.size())) words.clear();
    return words;
}

}  // namespace

std::map<size_t, double> picture_areas(std::string_view pdf) {
    // poppler's library has no stable call for this.
    std::map<size_t, double> areas;
    const auto [status, listing] = run_program("pdfimages", {"-list", "-"}, pdf);
    if (status != ProcessResult::Status::succeeded)
        formats::refuse("is a PDF file whose pictures cannot be listed: save it again");
    for (const Fields& fields : fields_of(listing)) {
        // Page, number, type, width, height, ..., pixels per inch across and down, size, ratio.
        if (fields.size() < 15 || (fields[2] != "image" && fields[2] != "stencil")) continue;
        const double pixels_per_square_inch =
            std::max(number_in(fields.end()[-4]) * number_in(fields.end()[-3]), 0.01);
        areas[static_cast<size_t>(number_in(fields[0]))] += number_in(fields[3]) * number_in(fields[4]) /
                                                            pixels_per_square_inch * kPointsPerInch *
                                                            kPointsPerInch;
    }
    return areas;
}

bool is_blank(const poppler::page& page) {
    return render(page, /*dots_per_inch=*/36).pixels.find_first_not_of(kWhite) == std::string::npos;
}

std::vector<Phrase> recognize(const poppler::page& page, const std::vector<poppler::text_box>& known) {
    constexpr int kDotsPerInch = 300;
    static const auto deadline = std::chrono::steady_clock::now() + kMaxOcrTime;
    if (!find_program("tesseract") || std::chrono::steady_clock::now() > deadline) return {};
    restart_timer();
    Bitmap bitmap = render(page, kDotsPerInch);
    for (const poppler::text_box& word : known) bitmap.erase(word.bbox());
    const auto [status, table] =
        run_program("tesseract",
                    {"stdin", "stdout", "-l", env_var({"REPRISE_OCR_LANGUAGES"}).value_or("eng"), "--dpi",
                     fmt::to_string(kDotsPerInch), "-c", "tessedit_create_tsv=1"},
                    fmt::format("P5 {} {} 255\n{}", bitmap.width, bitmap.height, bitmap.pixels));
    return parse_recognized(status == ProcessResult::Status::succeeded ? table : "", bitmap.pixels_per_point);
}

}  // namespace reprise::extractor
