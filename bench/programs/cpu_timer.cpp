// Preloaded into a server by bench/share.py. For each split that llama.cpp computes on the CPU, it appends
// the nanoseconds to the file that CPU_TIMER_FILE names. That time includes our kernels, which run in custom
// ops.

#include <dlfcn.h>
#include <fcntl.h>
#include <ggml-backend.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string_view>

extern "C" ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, ggml_cgraph* cgraph) {
    static const auto compute = reinterpret_cast<decltype(&ggml_backend_graph_compute_async)>(
        dlsym(RTLD_NEXT, "ggml_backend_graph_compute_async"));
    // NOLINTNEXTLINE(concurrency-mt-unsafe): a server sets variables only before it starts a thread.
    static const char* const path = std::getenv("CPU_TIMER_FILE");
    static const int file = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (std::string_view(ggml_backend_name(backend)) != "CPU") return compute(backend, cgraph);

    const auto start = std::chrono::steady_clock::now();
    const ggml_status status = compute(backend, cgraph);
    const int64_t nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    return write(file, &nanoseconds, sizeof nanoseconds) < 0 ? GGML_STATUS_FAILED : status;
}
