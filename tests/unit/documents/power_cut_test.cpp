// The documents under a file system that loses what was not synced, with the power cut at every step.

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <fstream>
#include <iterator>
#include <map>
#include <set>

#include "documents/document_store.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;  ///< By name.
using Texts = std::map<std::string, std::string>;  ///< By id.

/// An SQLite VFS that is the default while it lives. After each write, truncation, sync and removal, it
/// records what a power loss could leave: each file as it was last synced, or as it is.
class Witness {
public:
    explicit Witness(fs::path folder)
        : folder_(std::move(folder)), real_(sqlite3_vfs_find(nullptr)), own_(*real_) {
        self = this;
        own_.zName = "witness";
        own_.xOpen = open;
        own_.xDelete = [](sqlite3_vfs* /*vfs*/, const char* path, int syncs_folder) {
            const int code = self->real_->xDelete(self->real_, path, syncs_folder);
            self->note();
            if (syncs_folder != 0) self->synced_.erase(fs::path(path).filename());
            self->note();
            return code;
        };
        sqlite3_vfs_register(&own_, 1);
    }
    Witness(const Witness&) = delete;
    Witness& operator=(const Witness&) = delete;
    ~Witness() { sqlite3_vfs_unregister(&own_); }

    /// What a cut could have left since the last call. The next call starts with what one could leave now.
    std::set<Files> take() {
        std::set<Files> taken = std::exchange(outcomes_, {});
        note();
        return taken;
    }

private:
    static inline Witness* self = nullptr;

    static int open(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags, int* opened) {
        const int code = self->real_->xOpen(self->real_, path, file, flags, opened);
        if (code != SQLITE_OK || path == nullptr) return code;
        auto& [name, real, own] =
            self->files_[file] = {fs::path(path).filename(), file->pMethods, *file->pMethods};
        own.xWrite = [](sqlite3_file* to, const void* data, int size, sqlite3_int64 at) {
            return self->noted(self->files_.at(to).real->xWrite(to, data, size, at));
        };
        own.xTruncate = [](sqlite3_file* to, sqlite3_int64 size) {
            return self->noted(self->files_.at(to).real->xTruncate(to, size));
        };
        own.xSync = [](sqlite3_file* to, int /*how*/) {
            const std::string& synced = self->files_.at(to).name;
            self->synced_[synced] = self->present().at(synced);
            return self->noted(SQLITE_OK);
        };
        file->pMethods = &own;
        return code;
    }

    [[nodiscard]] Files present() const {
        Files files;
        for (const auto& entry : fs::directory_iterator(folder_)) {
            std::ifstream in(entry.path(), std::ios::binary);
            files[entry.path().filename()] = std::string(std::istreambuf_iterator<char>(in), {});
        }
        return files;
    }

    void note() {
        const Files now = present();
        outcomes_.insert({now, synced_});
        for (const auto& [name, content] : now) {
            Files mixed = synced_;
            mixed[name] = content;
            outcomes_.insert(mixed);
        }
    }

    int noted(int code) {
        note();
        return code;
    }

    struct Open {
        std::string name;
        const sqlite3_io_methods* real;
        sqlite3_io_methods own;
    };

    fs::path folder_;
    sqlite3_vfs* real_;
    sqlite3_vfs own_;
    std::map<sqlite3_file*, Open> files_;
    Files synced_;
    std::set<Files> outcomes_;
};

Texts texts_in(const Files& files) {
    const TempDir store;
    for (const auto& [name, content] : files) std::ofstream(store.path() / name, std::ios::binary) << content;
    DocumentStore documents(store.path());
    Texts texts;
    for (const DocumentInfo& entry : documents.list("default"))
        texts[entry.id] = documents.get("default", entry.id).text;
    return texts;
}

TEST(PowerCut, LeavesEveryAcknowledgedChangeAndAllOrNoneOfTheNext) {
    struct Step {
        std::set<Files> outcomes;
        Texts before;
        Texts after;
    };
    std::vector<Step> steps;
    {
        const TempDir store;
        Witness recorder(store.path());
        DocumentStore documents(store.path());
        Texts texts;
        const auto change = [&](const std::string& id, const std::string& text) {
            const Texts before = texts;
            if (text.empty()) {
                documents.remove("default", id);
                texts.erase(id);
            } else {
                documents.put("default", id, text);
                texts[id] = text;
            }
            steps.push_back({recorder.take(), before, texts});
        };
        change("a", std::string(10'000, 'a'));
        change("b", "short");
        change("a", std::string(6'000, 'c'));
        change("b", "");
        steps.push_back({recorder.take(), texts, texts});
    }
    for (const auto& [outcomes, before, after] : steps) {
        std::set<Texts> seen;
        for (const Files& files : outcomes) seen.insert(texts_in(files));
        EXPECT_EQ(seen, (std::set{before, after}));
    }
}

}  // namespace
}  // namespace reprise::documents
