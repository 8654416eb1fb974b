#include "model/llama/backend.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ggml-backend.h>
#include <llama.h>
#include <mtmd-helper.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/loaded_code.h"

namespace reprise::model {
namespace {

std::string& first_error() {
    thread_local std::string error;
    return error;
}

bool& has_failed_to_allocate() {
    thread_local bool has_failed = false;
    return has_failed;
}

/// Null if it is not set.
const char* variable(const char* name) {
    return std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only main() sets environment variables.
}

void on_message(ggml_log_level level, const char* message, void* /*unused*/) {
    std::string_view text = message;
    while (text.ends_with('\n')) text.remove_suffix(1);
    if (level == GGML_LOG_LEVEL_CONT || level == GGML_LOG_LEVEL_DEBUG || text.empty()) return;
    log::debug("{}", text);
    if (level == GGML_LOG_LEVEL_ERROR && classify_load_error(text) == LoadFailure::out_of_memory)
        has_failed_to_allocate() = true;
    if (level == GGML_LOG_LEVEL_ERROR && first_error().empty()) {
        // The name of the function comes first, and means nothing to a user.
        const size_t colon = text.find(": ");
        first_error() = colon < text.find(' ') ? text.substr(colon + 2) : text;
    }
}

/// ggml silently skips a module that cannot be loaded, as CUDA's cannot without CUDA's libraries.
void warn_of_broken_modules(const std::filesystem::path& folder) {
    std::error_code unreadable;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, unreadable)) {
        const std::string name = file.filename();
        if (!name.starts_with("libggml-") || !name.ends_with(".so") || name.starts_with("libggml-cpu"))
            continue;
        if (void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
            dlclose(module);
        } else {
            log::warning("the back end {} is not used: {}", name,
                         dlerror());  // NOLINT(concurrency-mt-unsafe)
        }
    }
}

void load_backends() {
    const char* extra = variable("GGML_BACKEND_PATH");
    if (ggml_backend_reg_count() == 0) {
        // With GGML_BACKEND_DL they are modules, for which llama.cpp would look in the current folder.
        const std::filesystem::path folder = library_path(ggml_version()).parent_path();
        ggml_backend_load_all_from_path(folder.c_str());  // This loads the extra one too.
        warn_of_broken_modules(folder);
    } else if (extra != nullptr) {
        ggml_backend_load(extra);
    }
    if (extra == nullptr || *extra == '\0') return;
    if (void* module = dlopen(extra, RTLD_NOW | RTLD_NOLOAD)) {
        dlclose(module);
    } else {
        log::warning("GGML_BACKEND_PATH names no back end that can be used: {}", take_llama_error());
    }
}

/// The GGML_* variables, less those that only say what to load or to print.
std::set<std::string_view> kernel_variables() {
    constexpr std::array kUnrelated{
        "_VISIBLE_DEVICES=", "_BACKEND_PATH=", "_DISABLE_VULKAN=", "_NO_BACKTRACE="};
    std::set<std::string_view> variables;
    for (char* const* entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const auto is_part = [&](const char* part) { return text.contains(part); };
        if (text.starts_with("GGML_") && std::ranges::none_of(kUnrelated, is_part)) variables.insert(text);
    }
    return variables;
}

}  // namespace

void set_llama_environment() {
    // When the Vulkan back end reorders a graph, a new sequence can start from the recurrent state that the
    // last one left.
    setenv("GGML_VK_DISABLE_GRAPH_OPTIMIZE", "1", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)

    // Looking for GPUs loads every Vulkan driver, which takes 50 MiB and some time even where none can work.
    const bool may_have_gpu =
        std::ranges::any_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"},
                            [](const char* device) { return access(device, F_OK) == 0; });
    const bool names_driver =
        std::ranges::any_of(std::array{"GGML_VK_VISIBLE_DEVICES", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"},
                            [](const char* name) { return variable(name) != nullptr; });
    if (!may_have_gpu && !names_driver)
        setenv("GGML_DISABLE_VULKAN", "1", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
}

void init_llama() {
    static std::once_flag once;
    std::call_once(once, [] {
        llama_log_set(on_message, nullptr);
        mtmd_helper_log_set(on_message, nullptr);
        load_backends();
        if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) == nullptr) {
            throw Error(
                ErrorKind::unsupported,
                "this build of llama.cpp has no back end for this CPU: build it on this machine, or with "
                "GGML_CPU_ALL_VARIANTS");
        }
        llama_backend_init();
        // llama.cpp would send large matmuls to BLAS, bypassing the executor.
        if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS")) ggml_backend_unload(blas);
    });
}

const std::string& llama_build() {
    static const std::string build = [] {
        init_llama();
        // These point into libllama, libggml-base and the CPU's back end.
        const Key digest = Hasher()
                               .value(code_digest(llama_flash_attn_type_name(LLAMA_FLASH_ATTN_TYPE_AUTO)))
                               .value(code_digest(ggml_version()))
                               .value(code_digest(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)))
                               .finish();
        return fmt::format("{} (ggml {}, {})", to_hex(std::span(digest).first(8)), ggml_version(),
                           cpu_architecture());
    }();
    return build;
}

std::string backend_build(ggml_backend_dev_t gpu) {
    static std::mutex mutex;
    static std::map<ggml_backend_reg_t, std::string> builds;  // A back end can have hundreds of MiB to hash.
    ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(gpu);
    const std::scoped_lock lock(mutex);
    if (const auto known = builds.find(backend); known != builds.end()) return known->second;

    // Its name is a constant in its library, unless it stands for another machine.
    const char* name = ggml_backend_reg_name(backend);
    Dl_info library{};
    const Key digest = dladdr(name, &library) != 0 ? code_digest(name) : Key();
    return builds[backend] =
               fmt::format("{} {} {}", name, to_hex(std::span(digest).first(8)), kernel_variables());
}

bool is_tested_build() {
    // conda-forge's package of build 9222.
    return llama_build() == "03f587b149cbe95f (ggml 0.12.0, x86_64)" &&
           variable("GGML_BACKEND_PATH") == nullptr;
}

void prepare_for_abort() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    setenv("GGML_NO_BACKTRACE", "1", /*replace=*/1);
}

std::string take_llama_error() {
    return std::exchange(first_error(), {});
}

bool take_allocation_failure() {
    return std::exchange(has_failed_to_allocate(), false);
}

LoadFailure classify_load_error(std::string_view message) {
    using enum LoadFailure;
    constexpr auto kPhrases = std::to_array<std::pair<std::string_view, LoadFailure>>({
        {"unknown model architecture", unknown_architecture},
        {"unsupported model architecture", unknown_architecture},
        {"arch mismatch", wrong_base_model},
        {"wrong base model", wrong_base_model},
        {"expect general.type", not_an_adapter},
        {"expect adapter.type", not_an_adapter},
        {"failed to allocate", out_of_memory},
        {"unable to allocate", out_of_memory},
        {"out of memory", out_of_memory},
        {"OutOfDeviceMemory", out_of_memory},
        {"invalid data", invalid_tensor_data},
        {"file bounds", truncated},
        {"failed to read", truncated},
        {"remaining file size", truncated},
    });
    for (const auto& [phrase, failure] : kPhrases) {
        if (message.contains(phrase)) return failure;
    }
    return other;
}

std::string_view mtmd_error_summary(std::string_view message) {
    constexpr std::string_view kPrefix = "error: ";
    if (message.starts_with(kPrefix)) message.remove_prefix(kPrefix.size());
    return message.substr(0, message.find('\n'));
}

std::string kv_rotation_override() {
    const char* value = variable("LLAMA_ATTN_ROT_DISABLE");
    return value != nullptr ? value : "";
}

}  // namespace reprise::model
