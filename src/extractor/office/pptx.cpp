#include <fmt/format.h>

#include <string>

#include "extractor/office/office.h"
#include "extractor/readers.h"

namespace reprise::extractor {
namespace {

std::string text_of_slide(const Part& slide) {
    Writer out;
    write_drawing(slide, slide.root().child("cSld"), out);

    // The page of notes also has the slide's picture, a header and a number.
    const Part notes = slide.related("/notesSlide");
    Writer spoken;
    for (const Node shape : notes.root().child("cSld").child("spTree")) {
        if (attribute(descendant(shape, "ph"), "type") == "body") write_drawing(notes, shape, spoken);
    }
    if (const std::string text = spoken.take(); !text.empty()) out.block("Speaker's notes: " + text);
    return out.take();
}

}  // namespace

Extraction read_pptx(const Part& presentation) {
    Extraction extraction;
    for (const Node entry : presentation.root().child("sldIdLst").children("sldId")) {
        const Part slide = presentation.linked(attribute(entry, "id"));
        require_sound(!slide.root().empty());
        add_page(extraction, slide.root().attribute("show").as_bool(/*def=*/true)
                                 ? text_of_slide(slide)
                                 : fmt::format("[Slide {} is hidden.]", extraction.page_starts.size() + 1));
    }
    return extraction;
}

}  // namespace reprise::extractor
