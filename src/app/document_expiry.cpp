#include "app/document_expiry.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/log.h"

namespace reprise::app {
namespace {

void remove_expired(documents::DocumentStore& store) try {
    for (const auto& [tenant, id, version] : store.expired()) {
        store.remove(tenant, id, [version](const documents::DocumentInfo* info) {
            if (info == nullptr || info->version != version)
                throw Error(ErrorKind::unavailable, "it has just been changed");
        });
    }
} catch (const std::exception& failure) {
    log::debug("an expired document was not deleted: {}", failure.what());
}

}  // namespace

std::jthread keep_expiring(documents::DocumentStore& store) {
    remove_expired(store);
    return std::jthread([&store](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock sleeping(mutex);
        std::condition_variable_any never;
        while (
            !never.wait_for(sleeping, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
            remove_expired(store);
    });
}

}  // namespace reprise::app
