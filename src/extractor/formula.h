#pragma once

#include <string>
#include <string_view>

#include "extractor/xml.h"

// Formulas on one line, as they are typed: `1/2`, `√(a+b)`, `x^2`.
namespace reprise::extractor {

/// `text`, in parentheses unless it is one number, name or sign.
std::string grouped(std::string_view text);

inline constexpr const char* kUnreadFormula = "[A formula was not read.]";

/// What a field of Word's shows if it is a symbol or an equation, for which no result is stored. Else
/// nothing.
std::string field_text(std::string_view instruction);

/// Of an element of MathML, as HTML and OpenDocument hold it.
std::string mathml_text(Node node);

/// Of an element of Office Math, as Word and PowerPoint hold it.
std::string office_math_text(Node node);

}  // namespace reprise::extractor
