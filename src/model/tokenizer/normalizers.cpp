#include "model/tokenizer/normalizers.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "model/tokenizer/charsmap.h"
#include "model/tokenizer/normal_forms.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

void for_each_character(std::string_view text, const auto& visit) {
    for (size_t at = 0; at < text.size();) {
        const auto [code, bytes] = character_at(text, at);
        visit(code, TextRange{.begin = at, .end = at + bytes});
        at += bytes;
    }
}

void clean_text(EditedText& text) {
    for_each_character(text.view(), [&](char32_t code, TextRange range) {
        if (code >= ' ' && code <= '~') return;
        if (is_bert_control(code)) {
            text.replace(range, "");
        } else if (is_space(code)) {
            text.replace(range, " ");
        }
    });
}

void pad_ideographs(EditedText& text) {
    for_each_character(text.view(), [&](char32_t code, TextRange range) {
        if (is_bert_ideograph(code)) text.replace(range, ' ' + std::string(range.of(text.view())) + ' ');
    });
}

void drop_marks(EditedText& text) {
    for_each_character(text.view(), [&](char32_t code, TextRange range) {
        if (is_bert_mark(code)) text.replace(range, "");
    });
}

// Characters are lowercased one at a time, so a final sigma gets no special form.
void lowercase(EditedText& text) {
    for_each_character(text.view(), [&](char32_t code, TextRange range) {
        const auto lower = static_cast<char32_t>(u_tolower(static_cast<UChar32>(code)));
        if (lower == code) return;
        std::string replacement;
        append_utf8(replacement, lower);
        if (code == U'İ') replacement += "\u0307";  // The one capital whose lower case is two characters.
        text.replace(range, replacement);
    });
}

void strip_left(EditedText& text) {
    if (const size_t end = skip_while(text.view(), 0, is_space); end > 0) text.replace({.end = end}, "");
}

void strip_right(EditedText& text) {
    const TextRange spaces{.begin = trimmed_length(text.view()), .end = text.view().size()};
    if (spaces.begin < spaces.end) text.replace(spaces, "");
}

void prepend(const std::string& content, EditedText& text) {
    if (text.view().empty()) return;
    const TextRange first{.end = character_at(text.view(), 0).bytes};
    text.replace(first, content + std::string(first.of(text.view())));
}

void replace_all(const std::string& pattern, const std::string& content, EditedText& text) {
    const std::string_view source = text.view();
    for (size_t at = source.find(pattern); at < source.size(); at = source.find(pattern, at + pattern.size()))
        text.replace({.begin = at, .end = at + pattern.size()}, content);
}

void replace_spaces(const std::string& content, EditedText& text) {
    const std::string_view source = text.view();
    for (size_t at = source.find("  "); at < source.size();) {
        const size_t end = std::min(source.find_first_not_of(' ', at), source.size());
        text.replace({.begin = at, .end = end}, content);
        at = source.find("  ", end);
    }
}

std::function<void(EditedText&)> make_pass(const Normalizer& step) {
    switch (step.kind) {
        case Normalizer::Kind::nfc:
            return std::bind_front(to_normal_form, NormalForm::nfc);
        case Normalizer::Kind::nfd:
            return std::bind_front(to_normal_form, NormalForm::nfd);
        case Normalizer::Kind::clean_text:
            return clean_text;
        case Normalizer::Kind::pad_ideographs:
            return pad_ideographs;
        case Normalizer::Kind::drop_marks:
            return drop_marks;
        case Normalizer::Kind::lowercase:
            return lowercase;
        case Normalizer::Kind::strip_left:
            return strip_left;
        case Normalizer::Kind::strip_right:
            return strip_right;
        case Normalizer::Kind::prepend:
            return std::bind_front(prepend, step.content);
        case Normalizer::Kind::replace:
            return std::bind_front(replace_all, step.pattern, step.content);
        case Normalizer::Kind::replace_spaces:
            return std::bind_front(replace_spaces, step.content);
        case Normalizer::Kind::precompiled:
            if (std::optional<Charsmap> charsmap = Charsmap::parse(step.content))
                return std::bind_front(&Charsmap::apply, std::move(*charsmap));
    }
    throw Error(ErrorKind::invalid, "the model's normalizer is damaged: import the model again");
}

}  // namespace

std::vector<Normalizer> bert_normalizers(const BertOptions& options) {
    std::vector<Normalizer> steps;
    const auto add_if = [&](bool is_wanted, Normalizer::Kind kind) {
        if (is_wanted) steps.push_back({.kind = kind});
    };
    add_if(options.clean_text, Normalizer::Kind::clean_text);
    add_if(options.handle_chinese_chars, Normalizer::Kind::pad_ideographs);
    add_if(options.strip_accents, Normalizer::Kind::nfd);
    add_if(options.strip_accents, Normalizer::Kind::drop_marks);
    add_if(options.lowercase, Normalizer::Kind::lowercase);
    return steps;
}

Normalizers::Normalizers(std::span<const Normalizer> steps) {
    for (const Normalizer& step : steps) passes_.push_back(make_pass(step));
}

void Normalizers::apply(EditedText& text) const {
    for (const auto& pass : passes_) {
        pass(text);
        text.commit();
    }
}

}  // namespace reprise::tokenizer
