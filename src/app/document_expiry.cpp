#include "app/document_expiry.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/log.h"

namespace reprise::app {
namespace {

void remove_if_unchanged(documents::DocumentStore& store, const documents::ExpiredDocument& document) try {
    store.remove(document.tenant, document.id, [&](const documents::DocumentInfo* info) {
        if (info == nullptr || info->version != document.version)
            throw Error(ErrorKind::unavailable, "it has just been changed");
    });
} catch (const std::exception& failure) {
    log::debug("an expired document was not deleted: {}", failure.what());
}

void remove_expired(documents::DocumentStore& store) try {
    for (const documents::ExpiredDocument& document : store.expired()) remove_if_unchanged(store, document);
} catch (const std::exception& failure) {
    log::debug("expired documents were not looked for: {}", failure.what());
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
