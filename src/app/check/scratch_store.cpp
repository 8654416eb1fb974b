#include "app/check/scratch_store.h"

#include <fmt/format.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/key.h"
#include "base/log.h"
#include "base/os/file_control.h"
#include "base/strings.h"
#include "cache/disk/weight_folder.h"

namespace reprise::check {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScratchPrefix = ".reprise-check-";

/// An empty one may have been made just now, and not be locked yet.
void remove_if_abandoned(const fs::path& folder) try {
    Env& env = Env::system();
    if (!env.list(folder).empty() && try_lock(File::open(folder), LockKind::exclusive)) env.remove(folder);
} catch (const IoError& failure) {
    log::debug("an earlier check's folder stays: {}", failure.what());
}

fs::path make_scratch_folder(const fs::path& store) {
    fs::path parent = fs::absolute(store);
    while (!Env::system().stat(parent)) parent = parent.parent_path();
    std::string name = parent / fmt::format("{}XXXXXX", kScratchPrefix);
    if (mkdtemp(name.data()) == nullptr) {
        throw Error(ErrorKind::unavailable,
                    fmt::format("cannot make a temporary folder in {}: {}; name another store with --store",
                                parent.string(), errno_text()));
    }
    for (const fs::path& entry : Env::system().list(parent)) {
        if (entry.filename().native().starts_with(kScratchPrefix)) remove_if_abandoned(entry);
    }
    return name;
}

/// A WeightFolder never writes to a packed file, and would only remove the link. It does write to the notes
/// beside the files, which have an extension. Without a link the weights are just packed again.
void link_packed_weights(const fs::path& store, const fs::path& scratch) {
    const disk::WeightFolder from(fs::absolute(store));
    const disk::WeightFolder to(scratch);
    make_private_directory(to.path());
    for (const fs::path& file : Env::system().list(from.path())) {
        std::error_code ignored;
        if (from_hex<Key>(file.filename().native()))
            fs::create_symlink(file, to.path() / file.filename(), ignored);
    }
}

}  // namespace

ScratchStore::ScratchStore(const fs::path& store) : folder_(File::open(make_scratch_folder(store))) {
    try_lock(folder_, LockKind::exclusive);
    try {
        link_packed_weights(store, path());
    } catch (const Error& failure) {
        log::debug("the store's packed weights are not used: {}", failure.what());
    }
}

void ScratchStore::drop_from_page_cache() const {
    std::error_code ignored;  // There is no such folder if the disk cache is off.
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path() / "cache", ignored)) {
        if (entry.is_regular_file()) reprise::drop_from_page_cache(File::open(entry.path()));
    }
}

void ScratchStore::remove() const try { Env::system().remove(path()); } catch (const IoError& failure) {
    log::warning("{}", failure.what());
}

}  // namespace reprise::check
