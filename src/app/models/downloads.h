#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "app/models/model_manager.h"

namespace reprise::app {

struct DownloadState {
    enum class Phase : uint8_t { running, finished, failed };

    struct File {
        std::string activity;  ///< See hub::HubProgress.
        uint64_t done = 0;
        uint64_t total = 0;
    };

    std::string name;  ///< As it was asked for.
    Phase phase = Phase::running;
    std::vector<File> files;     ///< In order, so the last is the current one.
    std::string listed_as;       ///< If it has finished.
    std::exception_ptr failure;  ///< If it has failed.
};

/// One download, as any thread may watch it.
class Download {
public:
    /// Returns when it has ended, or after `limit`.
    [[nodiscard]] DownloadState wait(std::chrono::milliseconds limit) const;

private:
    friend class Downloads;

    mutable std::mutex mutex_;
    mutable std::condition_variable ended_;
    DownloadState state_;
};

/// Downloads and deletes the models of a server, and keeps its catalog in step. Any thread may call.
class Downloads {
public:
    struct Event {
        enum class Kind : uint8_t { download, removed, rescanned, stopped };

        Kind kind;
        DownloadState download;  ///< Of a removed model, only the name.
    };
    using Listener = std::function<void(const Event&)>;

    /// `models` must outlive this.
    Downloads(ModelManager& models, std::filesystem::path store)
        : models_(models), store_(std::move(store)) {}

    [[nodiscard]] const std::filesystem::path& store() const { return store_; }

    /// Starts download_model() in the background, or joins the one that is running. When it has finished, the
    /// catalog has the model. Throws an `invalid` Error if `name` is no repository's.
    std::shared_ptr<const Download> start(const std::string& name);

    [[nodiscard]] std::vector<DownloadState> running() const;

    /// Ends a download, and keeps what it has for the next. False if none of this name is running.
    bool cancel(const std::string& name);

    /// Unloads a model and calls remove_model(), or ends its download and deletes what that has. Throws
    /// `not_found` for an unknown name, and `invalid` for a model that is not the server's to delete.
    void remove(const std::string& name);

    /// ModelManager::rescan(), which the listeners hear of.
    void rescan();

    /// Calls `listener` for as long as the result lives. It must be quick, and not call back.
    [[nodiscard]] std::shared_ptr<void> watch(Listener listener);

    /// Cancels all downloads, and tells the listeners.
    void stop();

private:
    struct Job {
        std::string name;
        std::shared_ptr<Download> download;
        std::jthread thread;

        [[nodiscard]] bool has_ended() const;
        [[nodiscard]] bool is_running() const;
    };

    void run(const std::stop_token& stop, Download& download, const std::string& name);
    void publish(const Event& event);

    ModelManager& models_;
    std::filesystem::path store_;

    std::mutex listeners_mutex_;
    std::list<Listener> listeners_;

    mutable std::mutex jobs_mutex_;
    std::list<Job> jobs_;
};

}  // namespace reprise::app
