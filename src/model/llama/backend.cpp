#include "model/llama/backend.h"

#include <fmt/format.h>
#include <ggml-backend.h>
#include <llama.h>
#include <mtmd-helper.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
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

void on_message(ggml_log_level level, const char* message, void* /*unused*/) {
    std::string_view text = message;
    while (text.ends_with('\n')) text.remove_suffix(1);
    if (level == GGML_LOG_LEVEL_CONT || level == GGML_LOG_LEVEL_DEBUG || text.empty()) return;
    log::debug("{}", text);
    if (level == GGML_LOG_LEVEL_ERROR && first_error().empty()) {
        // The name of the function comes first, and means nothing to a user.
        const size_t colon = text.find(": ");
        first_error() = colon < text.find(' ') ? text.substr(colon + 2) : text;
    }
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
    if (!may_have_gpu && getenv("GGML_VK_VISIBLE_DEVICES") == nullptr) {  // NOLINT(concurrency-mt-unsafe)
        setenv("GGML_DISABLE_VULKAN", "1", /*replace=*/0);                // NOLINT(concurrency-mt-unsafe)
    }
}

void init_llama() {
    static std::once_flag once;
    std::call_once(once, [] {
        llama_log_set(on_message, nullptr);
        mtmd_helper_log_set(on_message, nullptr);
        // With GGML_BACKEND_DL no back end is linked in, and llama.cpp would look for them in the current
        // folder.
        if (ggml_backend_reg_count() == 0)
            ggml_backend_load_all_from_path(library_path(ggml_version()).parent_path().c_str());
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

bool is_tested_build() {
    // conda-forge's package of build 9222.
    return llama_build() == "03f587b149cbe95f (ggml 0.12.0, x86_64)";
}

void prepare_for_abort() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    setenv("GGML_NO_BACKTRACE", "1", /*replace=*/1);
}

std::string take_llama_error() {
    return std::exchange(first_error(), {});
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
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only main() sets environment variables.
    const char* value = std::getenv("LLAMA_ATTN_ROT_DISABLE");
    return value != nullptr ? value : "";
}

}  // namespace reprise::model
