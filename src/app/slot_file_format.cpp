#include "app/slot_file_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "cache/disk/checksum.h"
#include "kv/packed_state.h"
#include "model/adapters/adapters.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;
using disk::Checksum;

constexpr std::array kSlotFileMagic{'R', 'P', 'R', 'S', 'S', 'L', 'O', 'T'};

// Each version adds fields to the header of the one before. A slot is written in the lowest version that can
// hold it, so that older releases can read it.
constexpr uint64_t kTextVersion = 1;
constexpr uint64_t kImageVersion = 2;
constexpr uint64_t kAdapterVersion = 3;
constexpr uint64_t kPrivacyVersion = 4;

uint64_t version_for(const SlotFile& slot) {
    if (slot.is_uncached || !slot.snapshot.scope.salt.empty() || !slot.snapshot.documents.empty())
        return kPrivacyVersion;
    if (slot.has_own_adapters || !slot.snapshot.scope.adapters.empty()) return kAdapterVersion;
    return slot.images.empty() ? kTextVersion : kImageVersion;
}

/// Numbers take 8 bytes, and a list starts with its length. A seal is the checksum of all before it.
class SlotFileWriter {
public:
    explicit SlotFileWriter(const fs::path& path) : file_(File::create(path)) {}

    template <class Range>
    void bytes(const Range& range) {
        checksum_.add(std::as_bytes(std::span(range)));
        file_.write(std::as_bytes(std::span(range)));
    }
    void number(uint64_t value) { bytes(std::span(&value, 1)); }
    template <class Range>
    void list(const Range& range) {
        number(range.size());
        bytes(range);
    }
    void seal() { bytes(checksum_.value()); }

    void cells(const kv::PageLayout& layout, std::span<const kv::Page> pages, size_t begin, size_t end) {
        const kv::PackedState packed(layout, pages, begin, end);
        for (const std::span<const std::byte> part : packed.parts()) bytes(part);
    }

    uint64_t finish() {
        file_.sync();
        return file_.stamp().bytes;
    }

private:
    File file_;
    Checksum checksum_;
};

class SlotFileReader {
public:
    explicit SlotFileReader(const fs::path& path)
        : name_(path.filename()), file_(File::open(path)), left_(file_.stamp().bytes) {}

    [[noreturn]] void refuse(std::string_view why) const {
        throw Error(ErrorKind::invalid, fmt::format("the slot file {} {}", name_, why));
    }

    void require(bool holds) const {
        if (!holds) refuse("is damaged or cut short: save the slot again");
    }

    [[nodiscard]] uint64_t left() const { return left_; }

    template <class Range>
    Range bytes(Range range = {}) {
        const auto out = std::as_writable_bytes(std::span(range));
        require(out.size() <= left_ && file_.read(out) == out.size());
        left_ -= out.size();
        checksum_.add(out);
        return range;
    }
    uint64_t number() { return bytes<std::array<uint64_t, 1>>()[0]; }
    template <class Range>
    Range list() {
        const uint64_t count = number();
        require(count <= left_ / sizeof(typename Range::value_type));
        return bytes(Range(count, typename Range::value_type()));
    }
    void seal() {
        const Checksum::Value expected = checksum_.value();
        require(bytes<Checksum::Value>() == expected);
    }

    std::vector<kv::Page> cells(kv::PagePool& pool, size_t begin, size_t end) {
        require((end - begin) * pool.layout().token_bytes() <= left_);
        kv::PageUnpacker unpacker(pool, begin, end);
        for (const std::span<std::byte> buffer : unpacker.buffers()) bytes(buffer);
        return std::move(unpacker).finish();
    }

    void skip_to_last_seal() {
        while (left_ > sizeof(Checksum::Value))
            bytes(kv::Bytes(std::min(kMiB, left_ - sizeof(Checksum::Value))));
    }

private:
    std::string name_;
    File file_;
    uint64_t left_;
    Checksum checksum_;
};

std::string build_of(const StateOrigin& origin, const SlotFile& slot) {
    return origin.build + std::string(model::adapter_merge_identity(slot.snapshot.scope.adapters.size()));
}

uint64_t write_contents(const fs::path& path, const StateOrigin& origin, const SlotFile& slot,
                        const kv::KvSpec& shape) {
    const kv::Snapshot& snapshot = slot.snapshot;
    SlotFileWriter out(path);
    out.bytes(kSlotFileMagic);
    const uint64_t version = version_for(slot);
    out.number(version);
    out.bytes(origin.weights);
    out.list(origin.settings);
    out.list(build_of(origin, slot));
    out.list(snapshot.tokens);
    out.number(slot.prompt_length);
    if (version >= kImageVersion) out.number(slot.images.size());
    for (const std::string& image : slot.images) out.list(image);
    if (version >= kAdapterVersion) {
        out.list(snapshot.scope.adapters);
        out.number(slot.has_own_adapters ? 1 : 0);
    }
    if (version >= kPrivacyVersion) {
        out.list(snapshot.scope.salt);
        out.number(slot.is_uncached ? 1 : 0);
        out.number(snapshot.documents.size());
        for (const DocumentSpan& span : snapshot.documents) {
            out.bytes(span.digest);
            out.number(span.begin);
            out.number(span.end);
        }
    }
    out.seal();

    out.cells(shape.full, snapshot.pages, 0, snapshot.tokens.size());
    out.number(snapshot.checkpoints.size());
    for (const auto& [checkpoint, priority] : snapshot.checkpoints) {
        out.number(checkpoint->position);
        out.number(std::to_underlying(priority));
        out.cells(shape.window, checkpoint->window, shape.window_start(checkpoint->position),
                  checkpoint->position);
        out.list(checkpoint->opaque);
    }
    out.seal();
    return out.finish();
}

void read_state(SlotFileReader& in, kv::KvPool& memory, kv::Snapshot& snapshot) {
    snapshot.pages = in.cells(memory.full(), 0, snapshot.tokens.size());
    size_t last = 0;
    for (uint64_t count = in.number(); count > 0; --count) {
        const uint64_t position = in.number();
        const uint64_t priority = in.number();
        in.require(position > std::exchange(last, position) && position <= snapshot.tokens.size());
        in.require(priority <= std::to_underlying(kv::Priority::document));
        auto checkpoint = std::make_shared<kv::Checkpoint>(
            position, in.cells(memory.window(), memory.shape().window_start(position), position));
        checkpoint->opaque = in.list<kv::Bytes>();
        snapshot.checkpoints.push_back({std::move(checkpoint), static_cast<kv::Priority>(priority)});
    }
}

}  // namespace

uint64_t write_slot_file(const fs::path& path, const StateOrigin& origin, const SlotFile& slot,
                         const kv::KvSpec& shape) {
    // The temporary name is fixed, so that the next save replaces what a killed one left behind.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const Key name = Hasher().text(path.filename().string()).finish();
    const fs::path temporary = path.parent_path() / fmt::format(".{}.part", to_hex(std::span(name).first(8)));
    try {
        uint64_t bytes = 0;
        replace_file(path, temporary, [&] { bytes = write_contents(temporary, origin, slot, shape); });
        sync_directory(path.parent_path());
        return bytes;
    } catch (const std::exception& error) {
        throw Error(ErrorKind::internal, fmt::format("the slot was not saved, and {} is unchanged: {}",
                                                     path.filename().string(), error.what()));
    }
}

SlotFile read_slot_file(const fs::path& path, const StateOrigin& origin, size_t context, kv::KvPool& memory) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored))
        throw Error(ErrorKind::invalid, fmt::format("there is no slot file {}", path.filename().string()));
    SlotFileReader in(path);
    SlotFile slot{.bytes = in.left()};
    if (in.bytes<std::array<char, 8>>() != kSlotFileMagic)
        in.refuse("is damaged, or was not saved by Reprise");
    const uint64_t version = in.number();
    if (version < kTextVersion || version > kPrivacyVersion)
        in.refuse("is damaged, or was saved by a newer Reprise");
    const StateOrigin saved{
        .weights = in.bytes<Key>(), .settings = in.list<std::string>(), .build = in.list<std::string>()};
    slot.snapshot.tokens = in.list<Tokens>();
    slot.prompt_length = in.number();
    for (uint64_t count = version >= kImageVersion ? in.number() : 0; count > 0; --count)
        slot.images.push_back(in.list<std::string>());
    if (version >= kAdapterVersion) {
        slot.snapshot.scope.adapters = in.list<AdapterSet>();
        slot.has_own_adapters = in.number() != 0;
    }
    if (version >= kPrivacyVersion) {
        slot.snapshot.scope.salt = in.list<std::string>();
        slot.is_uncached = in.number() != 0;
        for (uint64_t count = in.number(); count > 0; --count) {
            DocumentSpan& span =
                slot.snapshot.documents.emplace_back(DocumentSpan{.digest = in.bytes<Key>()});
            span.begin = in.number();
            span.end = in.number();
        }
    }
    in.seal();

    in.require(slot.prompt_length <= slot.snapshot.tokens.size() &&
               (slot.prompt_length > 0 || slot.snapshot.tokens.empty()));
    if (saved.weights != origin.weights)
        in.refuse("was saved with other weights: load the model file that it was saved with");
    if (saved.settings != origin.settings) {
        in.refuse(fmt::format("was saved with other settings ({}) than this server has ({})", saved.settings,
                              origin.settings));
    }
    if (slot.snapshot.tokens.size() >= context) throw ContextOverflow(slot.snapshot.tokens.size(), context);
    slot.has_state = saved.build == build_of(origin, slot);
    slot.has_state ? read_state(in, memory, slot.snapshot) : in.skip_to_last_seal();
    in.seal();
    in.require(in.left() == 0);
    return slot;
}

}  // namespace reprise::app
