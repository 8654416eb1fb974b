// Preloaded by test_fit.py, to make Mesa's Vulkan devices look like graphics cards of a given size. It works
// under llama-server too.
//
//   GPU_FREE_MIB     What each device reports as free, with commas between them.
//   GPU_REAL_MIB     What each can in fact allocate. By default the same.
//   GPU_INTEGRATED   If set, they are integrated GPUs.
//   GPU_PEAK_FILE    Receives the most MiB that each has held, with spaces between them.

#include <dlfcn.h>
#include <ggml-backend.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

constexpr size_t kMiB = 1U << 20U;

const char* variable(const char* name) {
    return std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
}

template <class Function>
Function* original(Function* /*replacement*/, const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

struct Card {
    size_t reported = 0;
    size_t real = 0;
    size_t used = 0;
    size_t peak = 0;
};

std::vector<size_t> read_sizes(const char* name) {
    std::vector<size_t> sizes;
    std::istringstream list(variable(name) != nullptr ? variable(name) : variable("GPU_FREE_MIB"));
    for (std::string size; std::getline(list, size, ',');) sizes.push_back(std::stoull(size) * kMiB);
    return sizes;
}

struct Cards {
    Cards() {
        const std::vector<size_t> real = read_sizes("GPU_REAL_MIB");
        for (const size_t reported : read_sizes("GPU_FREE_MIB"))
            all.push_back({.reported = reported, .real = real.at(all.size())});
    }

    /// Null for any other device.
    Card* find(ggml_backend_dev_t device) {
        constexpr std::string_view kPrefix = "Vulkan";
        const std::string name = device != nullptr ? ggml_backend_dev_name(device) : "";
        return name.starts_with(kPrefix) ? &all.at(std::stoul(name.substr(kPrefix.size()))) : nullptr;
    }

    void write_peaks() const {
        if (variable("GPU_PEAK_FILE") == nullptr) return;
        std::ofstream file(variable("GPU_PEAK_FILE"));
        for (const Card& card : all) file << card.peak / kMiB << ' ';
    }

    std::recursive_mutex mutex;
    std::vector<Card> all;
    std::map<ggml_backend_buffer_t, std::pair<Card*, size_t>> buffers;
};

Cards& cards() {
    static auto* const cards = new Cards();  // Buffers may be freed while the program exits.
    return *cards;
}

}  // namespace

extern "C" {

void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t* free, size_t* total) {
    original(ggml_backend_dev_memory, __func__)(device, free, total);
    const std::scoped_lock lock(cards().mutex);
    if (const Card* card = cards().find(device)) {
        *total = card->reported + 256 * kMiB;  // The desktop has the rest.
        *free = card->reported - std::min(card->reported, card->used);
    }
}

enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device) {
    if (variable("GPU_INTEGRATED") != nullptr && cards().find(device) != nullptr)
        return GGML_BACKEND_DEVICE_TYPE_IGPU;
    return original(ggml_backend_dev_type, __func__)(device);
}

ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t buft, size_t size) {
    const std::scoped_lock lock(cards().mutex);
    Card* card = ggml_backend_buft_is_host(buft) ? nullptr : cards().find(ggml_backend_buft_get_device(buft));
    if (card != nullptr && card->used + size > card->real) return nullptr;
    ggml_backend_buffer_t buffer = original(ggml_backend_buft_alloc_buffer, __func__)(buft, size);
    if (card == nullptr || buffer == nullptr) return buffer;
    cards().buffers[buffer] = {card, size};
    card->used += size;
    card->peak = std::max(card->peak, card->used);
    cards().write_peaks();
    return buffer;
}

void ggml_backend_buffer_free(ggml_backend_buffer_t buffer) {
    const std::scoped_lock lock(cards().mutex);
    if (const auto held = cards().buffers.extract(buffer)) held.mapped().first->used -= held.mapped().second;
    original(ggml_backend_buffer_free, __func__)(buffer);
}
}
