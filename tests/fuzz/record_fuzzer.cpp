// A record is sound only if it is still what was written.
#include <array>
#include <cassert>

#include "cache/disk/record.h"
#include "fuzzer.h"

void reprise::fuzz::run(std::string_view input) {
    static const disk::RecordHeader header{.begin = 64, .tokens = {5, 6, 7}};
    static const std::array<std::byte, 40> payload{std::byte{1}, std::byte{2}};
    static const std::string sound = [] {
        disk::write_record(scratch_file(), header, std::array{std::span<const std::byte>(payload)});
        return bytes_of(scratch_file());
    }();

    const std::string file = edited(sound, input);
    std::array<std::byte, payload.size()> read{};
    const std::array<std::span<std::byte>, 2> parts{std::span(read).first(8), std::span(read).subspan(8)};
    const bool is_sound = disk::read_record(file_of(file), header, parts) == disk::ReadStatus::ok;
    assert(is_sound ? file.starts_with(sound) && read == payload : file != sound);
}
