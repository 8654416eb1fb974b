#include "app/models/downloads.h"

#include <algorithm>

#include "app/models/downloaded_models.h"
#include "app/models/model_facts.h"
#include "base/log.h"

namespace reprise::app {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};

/// A cancelled download ends with its next bytes, which a stalled connection may never bring.
constexpr std::chrono::seconds kCancelTimeout{2};

}  // namespace

DownloadState Download::wait(std::chrono::milliseconds limit) const {
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, limit, [&] { return state_.phase != DownloadState::Phase::running; });
    return state_;
}

bool Downloads::Job::has_ended() const {
    return download->wait({}).phase != DownloadState::Phase::running;
}

bool Downloads::Job::is_running() const {
    return !thread.get_stop_token().stop_requested() && !has_ended();
}

std::shared_ptr<const Download> Downloads::start(const std::string& name) {
    hub::require_repository_name(name);
    const std::scoped_lock lock(jobs_mutex_);
    jobs_.remove_if(std::mem_fn(&Job::has_ended));
    for (const Job& job : jobs_) {
        if (job.name == name && job.is_running()) return job.download;
    }
    const auto download = std::make_shared<Download>();
    download->state_.name = name;
    jobs_.emplace_back(name, download, std::jthread([this, download, name](const std::stop_token& stop) {
                           run(stop, *download, name);
                       }));
    return download;
}

void Downloads::run(const std::stop_token& stop, Download& download, const std::string& name) {
    const auto change = [&](const auto& edit) {
        const std::scoped_lock lock(download.mutex_);
        edit(download.state_);
        return Event{.kind = Event::Kind::download, .download = download.state_};
    };
    std::chrono::steady_clock::time_point due;
    const auto on_progress = [&](const hub::HubProgress& progress) {
        if (stop.stop_requested()) throw Error(ErrorKind::unavailable, "the download was cancelled");
        const auto now = std::chrono::steady_clock::now();
        if (now < due && progress.done < progress.total) return;
        due = now + kProgressInterval;
        publish(change([&](DownloadState& state) {
            if (state.files.empty() || state.files.back().activity != progress.activity)
                state.files.push_back({.activity = std::string(progress.activity)});
            state.files.back().done = progress.done;
            state.files.back().total = progress.total;
        }));
    };

    std::string listed_as;
    std::exception_ptr failure;
    try {
        log::info("downloading {:?}", name);
        listed_as = download_model(name, {.on_progress = on_progress});
        rescan();
    } catch (const std::exception& error) {
        log::warning("{:?} was not downloaded: {}", name, error.what());
        failure = std::current_exception();
    }
    publish(change([&](DownloadState& state) {
        state.phase = failure ? DownloadState::Phase::failed : DownloadState::Phase::finished;
        state.listed_as = listed_as;
        state.failure = failure;
    }));
    download.ended_.notify_all();
}

std::vector<DownloadState> Downloads::running() const {
    const std::scoped_lock lock(jobs_mutex_);
    std::vector<DownloadState> states;
    for (const Job& job : jobs_) {
        if (job.is_running()) states.push_back(job.download->wait({}));
    }
    return states;
}

bool Downloads::cancel(const std::string& name) {
    std::unique_lock lock(jobs_mutex_);
    const auto job =
        std::ranges::find_if(jobs_, [&](const Job& one) { return one.name == name && one.is_running(); });
    if (job == jobs_.end()) return false;
    job->thread.request_stop();
    const std::shared_ptr<const Download> download = job->download;
    lock.unlock();
    std::ignore = download->wait(kCancelTimeout);
    return true;
}

void Downloads::remove(const std::string& name) {
    const bool was_running = cancel(name);
    const std::optional<ModelListing> named = models_.find(name);
    if (named && (models_.serves_many() || named->entry->name == name)) require_removable(*named->entry);

    std::vector<hub::CachedModel> cached = hub::cached_models();
    std::erase_if(cached, [](const hub::CachedModel& model) { return model.repository.empty(); });
    // While OWNER/REPO is downloaded, that name may be the alias of another quantization.
    const hub::CachedModel* model = was_running ? nullptr : hub::find_cached(cached, name);
    if (model != nullptr) {
        for (const ModelListing& listing : models_.list()) {
            if (facts_of(listing).path != model->file) continue;
            if (!models_.serves_many()) require_removable(*listing.entry);
            models_.unload(listing.entry->name);
        }
        remove_model(*model, store_);
        log::info("removed {}", model->name);
    } else if (was_running) {
        hub::remove_unfinished(name);
    } else {
        remove_unlisted(name);
    }
    if (models_.serves_many()) models_.rescan();
    publish({.kind = Event::Kind::removed, .download = {.name = model == nullptr ? name : model->name}});
}

void Downloads::rescan() {
    if (!models_.serves_many()) return;
    models_.rescan();
    publish({.kind = Event::Kind::rescanned});
}

std::shared_ptr<void> Downloads::watch(Listener listener) {
    const std::scoped_lock lock(listeners_mutex_);
    const auto added = listeners_.insert(listeners_.end(), std::move(listener));
    return {nullptr, [this, added](void*) {
                const std::scoped_lock removing(listeners_mutex_);
                listeners_.erase(added);
            }};
}

void Downloads::stop() {
    publish({.kind = Event::Kind::stopped});
    const std::scoped_lock lock(jobs_mutex_);
    for (Job& job : jobs_) job.thread.request_stop();
}

void Downloads::publish(const Event& event) {
    const std::scoped_lock lock(listeners_mutex_);
    for (const Listener& listener : listeners_) listener(event);
}

}  // namespace reprise::app
