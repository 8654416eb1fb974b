#pragma once

#include <sqlite3.h>

#include <string>

#include "simulated_disk.h"

namespace reprise {

/// A SQLite VFS over a SimulatedDisk, registered while this object lives. It has no locks, so two
/// connections must not be in a transaction at the same time.
class SimulatedVfs {
public:
    /// Also seeds SQLite's random numbers, which are global.
    SimulatedVfs(SimulatedDisk& disk, unsigned seed);
    SimulatedVfs(const SimulatedVfs&) = delete;
    SimulatedVfs& operator=(const SimulatedVfs&) = delete;
    ~SimulatedVfs();

    [[nodiscard]] const char* name() const { return name_.c_str(); }

private:
    struct OpenFile;

    static SimulatedVfs& of(sqlite3_vfs* vfs) { return *static_cast<SimulatedVfs*>(vfs->pAppData); }
    static const sqlite3_io_methods* file_methods();
    int open(const char* path, sqlite3_file* file, int flags, int* granted_flags);

    /// Runs `operation`, and returns `failure_code` if it throws.
    template <class Operation>
    int attempt(int failure_code, const Operation& operation);

    SimulatedDisk& disk_;
    std::string name_;
    sqlite3_vfs vfs_;
    int last_errno_ = 0;
};

}  // namespace reprise
