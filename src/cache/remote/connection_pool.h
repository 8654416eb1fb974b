#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace reprise::remote {

/// Connections between two uses. Any thread may call.
template <class Connection>
class ConnectionPool {
public:
    /// Null if there is none.
    std::unique_ptr<Connection> take() {
        const std::scoped_lock lock(mutex_);
        if (idle_.empty()) return nullptr;
        std::unique_ptr<Connection> taken = std::move(idle_.back());
        idle_.pop_back();
        return taken;
    }

    void give_back(std::unique_ptr<Connection> connection) {
        constexpr size_t kMaxIdle = 8;
        const std::scoped_lock lock(mutex_);
        if (idle_.size() < kMaxIdle) idle_.push_back(std::move(connection));
    }

private:
    std::mutex mutex_;
    std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace reprise::remote
