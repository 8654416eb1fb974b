// A slot file is refused, or gives state that fits its tokens, even if its checksums were forged.
#include <cassert>
#include <memory>

#include "app/slot_file_format.h"
#include "base/error.h"
#include "cache/disk/checksum.h"
#include "fuzzer.h"

namespace reprise {

// In place of the real one, which would stop nearly every input at the first seal.
struct disk::Checksum::State {};
disk::Checksum::Checksum() = default;
disk::Checksum::~Checksum() = default;
void disk::Checksum::add(std::span<const std::byte> /*bytes*/) {}
// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
disk::Checksum::Value disk::Checksum::value() const {
    return {};
}

namespace {

constexpr size_t kContext = 200;

kv::KvSpec small_shape() {
    kv::KvSpec shape{.window_tokens = 8, .opaque_bytes = 4};
    shape.full.add({.lines = 1, .cell_bytes = 1});
    shape.window.add({.lines = 2, .cell_bytes = 1});
    return shape;
}

std::string sound_file(const app::StateOrigin& origin, kv::KvPool& memory) {
    app::SlotFile slot{.prompt_length = 60, .images = {"image"}, .has_own_adapters = true};
    slot.snapshot.tokens = Tokens(66, 1);
    slot.snapshot.pages = {memory.full().allocate(), memory.full().allocate()};
    slot.snapshot.checkpoints.push_back({std::make_shared<kv::Checkpoint>(
        20, std::vector{memory.window().allocate()}, kv::Bytes(memory.shape().opaque_bytes))});
    app::write_slot_file(fuzz::scratch_file(), origin, slot, memory.shape());
    return fuzz::bytes_of(fuzz::scratch_file());
}

}  // namespace

void fuzz::run(std::string_view input) {
    static const app::StateOrigin origin{.settings = "settings", .build = "build"};
    static kv::KvPool memory(small_shape());
    static const std::string sound = sound_file(origin, memory);

    const std::string file = edited(sound, input);
    try {
        const app::SlotFile slot = app::read_slot_file(file_of(file), origin, kContext, memory);
        const kv::Snapshot& state = slot.snapshot;
        assert(slot.prompt_length <= state.tokens.size() && state.tokens.size() < kContext);
        assert(!slot.has_state || state.pages.size() * kv::kPageTokens >= state.tokens.size());
        for (const auto& [checkpoint, priority] : state.checkpoints)
            assert(checkpoint->position <= state.tokens.size());
    } catch (const Error&) {
        assert(file != sound);
    }
    assert(memory.bytes_held() == 0);
}

}  // namespace reprise
