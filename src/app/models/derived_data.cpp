#include "app/models/derived_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "app/runtime.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/strings.h"
#include "cache/disk/folder.h"
#include "cache/disk/maintenance.h"
#include "cache/disk/weight_folder.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;

/// A note is an empty file in this folder, named OWNER.KEY with one of the extensions.
constexpr const char* kOwnersFolder = "owners";

std::string_view extension_of(DerivedData::Kind kind) {
    return kind == DerivedData::Kind::state ? ".state" : ".weights";
}

std::string owner_of(const fs::path& file) {
    std::error_code ignored;
    const fs::path real = fs::weakly_canonical(fs::absolute(file, ignored), ignored);
    return to_hex(Hasher().text(real.native()).finish());
}

fs::path cache_folder_of(const fs::path& store) {
    return RuntimeOptions{.store = store}.cache_folder();
}

}  // namespace

void DerivedData::note(const fs::path& store, const fs::path& file, Kind kind, const Key& key) try {
    const fs::path path =
        store / kOwnersFolder / fmt::format("{}.{}{}", owner_of(file), to_hex(key), extension_of(kind));
    if (Env::system().stat(path)) return;
    make_private_directory(store);
    make_private_directory(path.parent_path());
    File::create(path);
} catch (const Error& failure) {
    log::debug("the owner of cached data is not noted: {}", failure.what());
}

DerivedData::DerivedData(fs::path store, const std::optional<std::string>& tenant)
    : store_(std::move(store)), state_bytes_(disk::bytes_by_model(cache_folder_of(store_), tenant)) {
    for (const fs::path& path : Env::system().list(store_ / kOwnersFolder)) {
        const std::string name = path.stem();
        const std::optional<Key> key = from_hex<Key>(name.substr(name.find('.') + 1));
        const Kind kind = path.extension() == extension_of(Kind::state) ? Kind::state : Kind::weights;
        if (key) notes_.push_back({.path = path, .owner = path.stem().stem(), .kind = kind, .key = *key});
    }
}

DerivedData::Usage DerivedData::usage_of(const fs::path& file) const {
    const std::string owner = owner_of(file);
    const disk::CacheFolder cache(cache_folder_of(store_));
    const disk::WeightFolder weights(store_);
    Usage usage;
    for (const Note& note : notes_) {
        if (note.owner != owner) continue;
        if (note.kind == Kind::weights) {
            usage.weight_bytes += weights.bytes_of(note.key);
            usage.is_in_use |= weights.is_mapped(note.key);
            continue;
        }
        const disk::ModelId model = disk::id_of_model(note.key);
        if (state_bytes_.contains(model)) usage.state_bytes += state_bytes_.at(model);
        usage.is_in_use |= cache.is_in_use(model);
    }
    return usage;
}

void DerivedData::remove(const fs::path& file) const {
    const std::string owner = owner_of(file);
    for (const Note& note : notes_) {
        if (note.owner != owner) continue;
        if (std::ranges::count(notes_, note.key, &Note::key) == 1) {
            note.kind == Kind::weights
                ? disk::WeightFolder(store_).remove(note.key)
                : disk::clear_model(cache_folder_of(store_), disk::id_of_model(note.key));
        }
        Env::system().remove(note.path);
    }
}

}  // namespace reprise::app
