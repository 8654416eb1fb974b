#pragma once

#include <string>

namespace reprise::engine {

/// Sets the variables by which the library is configured. Call it before any thread starts.
void set_library_environment();

/// Prepares libllama for the CPU and sends its messages to the debug log. Later calls do nothing.
void start_library();

/// The first error that the library logged on this thread since the last call. The library returns
/// only null or a number; this is where it says why.
std::string take_library_error();

}  // namespace reprise::engine
