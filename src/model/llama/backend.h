#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct ggml_backend_device;

namespace reprise::model {

/// Sets the environment variables that configure llama.cpp. Call it before any thread starts.
void set_llama_environment();

/// Loads llama.cpp's back ends, and sends its messages to the debug log. Later calls do nothing.
void init_llama();

/// Identifies the llama.cpp that is loaded, and the CPU's architecture. It holds a digest of the libraries'
/// code: they report no version of llama.cpp that changes with each commit, and one commit rounds differently
/// under other compiler flags.
const std::string& llama_build();

/// Identifies the back end of a GPU: a digest of its code, and the environment variables that may choose
/// among its kernels.
std::string backend_build(ggml_backend_device* gpu);

/// Whether it is the very build that Reprise's tests run on by default.
bool is_tested_build();

/// For a child process whose crash is expected: an abort in llama.cpp then attaches no debugger to print a
/// backtrace.
void prepare_for_abort();

/// Returns and clears the first error that llama.cpp logged on this thread. Its calls return only null or a
/// status, and give the reason only in the log.
std::string take_llama_error();

/// Whether llama.cpp has failed to allocate memory on this thread since the last call. The reason that it
/// gives for a failed call may be another, and a caller may have reworded it.
bool take_allocation_failure();

/// What a message from take_llama_error() says about a file that did not load.
enum class LoadFailure : uint8_t {
    unknown_architecture,
    invalid_tensor_data,
    truncated,
    wrong_base_model,
    not_an_adapter,
    out_of_memory,
    other
};

LoadFailure classify_load_error(std::string_view message);

/// The first line of a message from mtmd, without the "error: " that some start with.
std::string_view mtmd_error_summary(std::string_view message);

/// The value of the environment variable that stops llama.cpp from rotating quantised KV. Empty if unset.
std::string kv_rotation_override();

}  // namespace reprise::model
