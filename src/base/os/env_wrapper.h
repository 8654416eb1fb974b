#pragma once

#include "base/os/env.h"

namespace reprise {

/// Forwards every call to another Env, so that a subclass can override just one.
class EnvWrapper : public Env {
public:
    explicit EnvWrapper(Env& target = Env::system()) : target_(target) {}

    std::unique_ptr<FileHandle> open(const Path& path) override { return target_.open(path); }
    std::unique_ptr<FileHandle> create(const Path& path) override { return target_.create(path); }
    std::optional<FileStamp> stat(const Path& path) override { return target_.stat(path); }
    bool can_access(const Path& path, Access access) override { return target_.can_access(path, access); }
    void rename(const Path& from, const Path& to) override { target_.rename(from, to); }
    void remove(const Path& path) override { target_.remove(path); }
    std::vector<Path> list(const Path& folder) override { return target_.list(folder); }
    void make_directory(const Path& folder) override { target_.make_directory(folder); }
    void sync_directory(const Path& folder) override { target_.sync_directory(folder); }
    uint64_t free_bytes(const Path& path) override { return target_.free_bytes(path); }
    const char* prepare_database(const Path& path) override { return target_.prepare_database(path); }
    std::chrono::steady_clock::time_point now() override { return target_.now(); }
    std::chrono::system_clock::time_point wall_time() override { return target_.wall_time(); }
    ProcessResult run(const ProcessSpec& spec) override { return target_.run(spec); }
    uint64_t memory_bytes() override { return target_.memory_bytes(); }
    size_t usable_cores() override { return target_.usable_cores(); }
    std::string boot_id() override { return target_.boot_id(); }

private:
    Env& target_;
};

}  // namespace reprise
