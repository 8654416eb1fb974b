#pragma once

#include <string>
#include <string_view>

namespace reprise::documents {

/// The text of a Word file with its changes accepted, and then its notes: a line for each paragraph, and a
/// tab between cells. Throws an `invalid` Error that reads on from the file's name if the ZIP archive `bytes`
/// is something else, is damaged, or unpacks to more than kMaxFileBytes.
std::string text_of_docx(std::string_view bytes);

}  // namespace reprise::documents
