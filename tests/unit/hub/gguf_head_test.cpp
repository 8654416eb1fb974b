#include "hub/download/gguf_head.h"

#include <gguf.h>

#include <array>
#include <memory>

#include "hub/support.h"

namespace reprise::hub {
namespace {

/// A header in which keys of several types come before the architecture.
std::string header_with_late_architecture() {
    const std::unique_ptr<gguf_context, void (*)(gguf_context*)> gguf(gguf_init_empty(), gguf_free);
    std::array texts{"one", "general.architecture"};
    const std::array<int16_t, 3> numbers{1, 2, 3};
    gguf_set_val_bool(gguf.get(), "a", true);
    gguf_set_val_f64(gguf.get(), "b", 1);
    gguf_set_val_str(gguf.get(), "c", "text");
    gguf_set_arr_str(gguf.get(), "d", texts.data(), texts.size());
    gguf_set_arr_data(gguf.get(), "e", GGUF_TYPE_INT16, numbers.data(), numbers.size());
    gguf_set_val_str(gguf.get(), "general.architecture", "novel");
    std::string header(gguf_get_meta_size(gguf.get()), '\0');
    gguf_get_meta_data(gguf.get(), header.data());
    return header;
}

TEST(GgufHead, GivesTheArchitectureOnceAllOfItsNameIsThere) {
    const std::string header = header_with_late_architecture();
    const size_t end = header.find("novel") + 5;
    for (size_t size = 0; size < end; ++size)
        EXPECT_EQ(architecture_in(header.substr(0, size)), std::nullopt);
    EXPECT_EQ(architecture_in(header.substr(0, end)), "novel");
}

TEST(GgufHead, InventsNoArchitectureFromDamagedCounts) {
    const std::string header = header_with_late_architecture();
    for (size_t at = 0; at < header.find("novel"); ++at) {
        std::string damaged = header;
        damaged[at] = '\xFF';
        EXPECT_EQ(architecture_in(damaged).value_or("novel"), "novel") << at;
    }
}

}  // namespace
}  // namespace reprise::hub
