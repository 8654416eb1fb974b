#include "app/check/session.h"

#include <utility>

#include "base/error.h"

namespace reprise::check {

Session::Session(app::ModelOptions options, const ScratchStore& store, const Observer& observer)
    : options_(std::move(options)), store_(store), observer_(observer) {
    if (!options_.model) options_.model = app::last_model(options_.runtime.store);
    options_.runtime.store = store.path();
    options_.runtime.remote = nullptr;
    load(/*is_first=*/true);
    observer_.on_loaded(*loaded_);
}

void Session::load(bool is_first) {
    const std::shared_ptr<void> guard = observer_.guard_load(is_first);
    files_.pinned->read([&] { loaded_ = app::LoadedModel::load(options_, files_); });
}

void Session::restart() {
    loaded_.reset();
    store_.drop_from_page_cache();
    load(/*is_first=*/false);
}

void Session::run(Trial trial, const std::function<void(Trial&)>& body) {
    begin_step(trial.title);
    try {
        body(trial);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::internal) throw;
        trial.fail(error.what());
    }
    report_.trials.push_back(std::move(trial));
}

}  // namespace reprise::check
