// A header is refused, or names only tensors that can be read from its file.
#include <array>
#include <bit>
#include <cassert>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "fuzzer.h"
#include "hub/convert/safetensors.h"

void reprise::fuzz::run(std::string_view input) {
    // An input that starts as JSON does is a header alone. Any other is the whole file.
    std::string file(input);
    if (input.starts_with('{')) {
        const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{input.size()});
        file = std::string(length.begin(), length.end()) + file + std::string(24, '\1');
    }
    hub::StoredTensors tensors;
    try {
        tensors = hub::read_safetensors(file_of(file));
    } catch (const Error&) {
        return;
    }
    for (const auto& [name, tensor] : tensors) {
        assert(tensor.offset <= file.size() && tensor.bytes <= file.size() - tensor.offset);
        const uint64_t count =
            std::reduce(tensor.shape.begin(), tensor.shape.end(), uint64_t{1}, std::multiplies());
        assert(tensor.read(0, count).size() * ggml_type_size(tensor.type) == tensor.bytes);
    }
}
