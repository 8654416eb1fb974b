#include "chat/tools/ids.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

constexpr size_t kShortSize = 9;

std::string nine_letters(uint64_t number) {
    constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    std::string letters;
    for (; letters.size() < kShortSize; number /= kLetters.size())
        letters += kLetters[number % kLetters.size()];
    return letters;
}

}  // namespace

bool has_form(std::string_view id, IdForm form) {
    return form != IdForm::nine_letters ||
           (id.size() == kShortSize && std::ranges::all_of(id, is_alphanumeric));
}

std::string indexed_id(std::string_view name, std::string_view index) {
    return fmt::format("functions.{}:{}", name, index);
}

std::string random_id(IdForm form) {
    std::random_device device;
    const auto draw = [&] { return nine_letters(std::uniform_int_distribution<uint64_t>()(device)); };
    return form == IdForm::nine_letters ? draw() : "call_" + draw() + draw();
}

std::string shortened_id(std::string_view id) {
    uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
    for (const char byte : id) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
    return nine_letters(hash);
}

}  // namespace reprise::tools
