#pragma once

#include <filesystem>
#include <string>

#include "base/key.h"

// The program and its shared libraries, as they are in memory. Each is named by the address of anything in
// it.
namespace reprise {

/// The path by which it was loaded. Empty for the program.
std::filesystem::path library_path(const void* address);

/// A digest of its code and constants. Stripping the file, moving it or changing its search path keeps the
/// digest.
Key code_digest(const void* address);

/// The processor's architecture as the kernel names it, such as "x86_64" or "aarch64".
std::string cpu_architecture();

}  // namespace reprise
