#pragma once

namespace reprise::server {

/// What `ask` and Ask each put before a question about documents. Without it, a small model may take "What is
/// this about?" for a question about nothing.
inline constexpr const char* kLeadIn = "Based on the text above: ";

}  // namespace reprise::server
