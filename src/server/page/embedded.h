#pragma once

#include <span>
#include <string_view>

namespace reprise::server {

/// A file of the source tree that the program holds.
struct EmbeddedFile {
    std::string_view path;  ///< From the tree's root.
    std::string_view hash;
    std::span<const unsigned char> content;
};

/// Written by cmake/Embed.cmake.
std::span<const EmbeddedFile> embedded_files();

}  // namespace reprise::server
