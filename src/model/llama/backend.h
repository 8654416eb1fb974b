#pragma once

#include <string>

namespace reprise::model {

/// Sets the variables by which llama.cpp is configured. Call it before any thread starts.
void set_llama_environment();

/// Prepares libllama for the CPU and sends its messages to the debug log. Later calls do nothing.
void init_llama();

/// The first error that llama.cpp logged on this thread since the last call. llama.cpp returns
/// only null or a number; this is where it says why.
std::string take_llama_error();

}  // namespace reprise::model
