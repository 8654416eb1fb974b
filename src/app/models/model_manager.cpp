#include "app/models/model_manager.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "app/models/model_loader.h"
#include "app/models/model_names.h"
#include "app/request_log.h"
#include "app/shared_memory.h"
#include "base/log.h"
#include "base/strings.h"

namespace reprise::app {
namespace {

using Seat = ModelLoader::Seat;

constexpr std::chrono::milliseconds kAbandonPollTime{50};

/// Requests for unknown names list the models again at most this often.
constexpr std::chrono::seconds kSearchInterval{1};

/// The names that an error lists, and the bytes of a wrong name that it repeats.
constexpr size_t kMaxListedModels = 20;
constexpr size_t kMaxRepeatedName = 200;

auto current_seats(const ModelLoader& loader) {
    return loader.seats() | std::views::filter([](const Seat& seat) { return !seat->is_retired; });
}

/// Null if there is none. A name goes before another model's alias, and that before Ollama's other spellings.
Seat seat_named(const ModelLoader& loader, std::string_view name) {
    const auto is_spelling = [plain = in_lower_case(plain_name(name))](std::string_view other) {
        return in_lower_case(plain_name(other)) == plain;
    };
    Seat by_alias;
    Seat by_spelling;
    for (const Seat& seat : current_seats(loader)) {
        const CatalogEntry& entry = *seat->entry;
        if (entry.name == name || !seat->model.is_one_of_many()) return seat;
        if (!by_alias && std::ranges::contains(entry.options.aliases, name)) by_alias = seat;
        if (!by_spelling &&
            (is_spelling(entry.name) || std::ranges::any_of(entry.options.aliases, is_spelling)))
            by_spelling = seat;
    }
    return by_alias ? by_alias : by_spelling;
}

Seat require_seat(const ModelLoader& loader, std::string_view name) {
    if (Seat seat = seat_named(loader, name)) return seat;
    std::vector<std::string> names;
    for (const Seat& seat : current_seats(loader)) names.push_back(seat->entry->name);
    const std::string fault = name.empty()
                                  ? "`model` is missing"
                                  : fmt::format("model {:?} not found", name.substr(0, kMaxRepeatedName));
    if (names.empty()) {
        throw UnknownModel(fault +
                           ", and this server has no models yet: get one with `reprise model pull "
                           "OWNER/REPO`, or start it with -m FILE or --models-dir FOLDER");
    }
    throw UnknownModel(fmt::format("{}: name one of {}{}", fault,
                                   fmt::join(names | std::views::take(kMaxListedModels), ", "),
                                   names.size() > kMaxListedModels ? " or another from GET /v1/models" : ""));
}

bool has_vanished(const ModelSeat& seat) {
    std::error_code absent;
    return !seat.is_resident() && !seat.entry->file.empty() &&
           !std::filesystem::exists(seat.entry->file, absent);
}

void require_loadable(const CatalogEntry& entry) {
    if (entry.problem.empty()) return;
    throw Error(ErrorKind::invalid,
                fmt::format("the model {:?} cannot be loaded: {}", entry.name, entry.problem));
}

/// Owns a lease that has been counted in `seat`. It must be destroyed outside the loader's lock.
ModelLease adopt_lease(ModelLoader& loader, const Seat& seat, const LoadedModel* loaded, Purpose purpose) {
    return {loaded, [&loader, seat, purpose](const LoadedModel*) {
                const ModelLoader::Lock lock = loader.lock();
                --seat->leases;
                if (purpose == Purpose::work) seat->last_use = ModelSeat::Clock::now();
                loader.changed.notify_all();
            }};
}

/// Counts a lease in `seat`, after waiting for its turn if need be. Returns false if the seat was retired.
bool take_lease(ModelLoader& loader, ModelLoader::Lock& lock, const Seat& seat, const LeaseOptions& options) {
    if (seat->takes_requests()) {
        ++seat->leases;
        return true;
    }
    const std::shared_ptr<const ModelLoader::Waiter> waiter = loader.enqueue(seat, /*wants_lease=*/true);
    while (!loader.changed.wait_for(lock, kAbandonPollTime, [&] { return waiter->is_done; })) {
        if (!options.is_abandoned || !options.is_abandoned()) continue;
        loader.withdraw(*waiter);
        throw Error(ErrorKind::unavailable, "the client has left");
    }
    if (waiter->failure && !seat->is_retired) std::rethrow_exception(waiter->failure);
    return !waiter->failure;
}

}  // namespace

ModelManager::ModelManager(ModelOptions model, ModelManagerOptions options,
                           documents::DocumentStore& documents, RequestLog& request_log)
    : options_(std::move(options)),
      memory_(serves_many() ? std::make_shared<SharedMemory>(model.runtime.memory_limit_mib) : nullptr),
      loader_(std::make_unique<ModelLoader>(options_, memory_, documents)) {
    if (serves_many()) {
        rescan();
        for (const ModelListing& listing : list()) {
            if (listing.entry->loads_on_startup && listing.entry->problem.empty()) load(listing.entry->name);
        }
    } else {
        ModelLoader::Lock lock = loader_->lock();
        loader_->load_single(std::move(model), lock);
    }
    subscription_ = documents.watch(
        [&request_log](const Invalidation& invalidation) { request_log.forget_texts(invalidation.tenant); });
    if (serves_many() || options_.sleeps_after) loader_->start();
}

ModelManager::~ModelManager() = default;

ModelLease ModelManager::acquire(std::string_view name, const LeaseOptions& options) {
    look_for(name);
    ModelLoader::Lock lock = loader_->lock();
    Seat seat;
    do {
        seat = require_seat(*loader_, name);
        require_loadable(*seat->entry);
        if (seat->state() == ModelState::unloaded && !options.autoloads.value_or(options_.autoloads)) {
            throw Error(ErrorKind::invalid,
                        fmt::format("the model {:?} is not loaded: load it with POST /models/load, or add "
                                    "?autoload=true",
                                    seat->entry->name));
        }
    } while (!take_lease(*loader_, lock, seat, options));
    if (options.keep_alive && serves_many()) seat->keep_alive = options.keep_alive;
    const LoadedModel* loaded = seat->loaded;
    lock.unlock();
    return adopt_lease(*loader_, seat, loaded, options.purpose);
}

std::vector<ModelLease> ModelManager::acquire_loaded() {
    std::vector<ModelLease> leases;
    ModelLoader::Lock lock = loader_->lock();
    loader_->await_unload(lock);
    std::vector<Seat> seats = loader_->seats();
    std::erase_if(seats, [](const Seat& seat) { return seat->loaded == nullptr; });
    std::ranges::sort(seats, std::greater(), &ModelSeat::last_use);
    leases.reserve(seats.size());
    for (const Seat& seat : seats) {
        ++seat->leases;
        leases.push_back(adopt_lease(*loader_, seat, seat->loaded, Purpose::monitoring));
    }
    return leases;
}

std::vector<ModelListing> ModelManager::list() const {
    const ModelLoader::Lock lock = loader_->lock();
    std::vector<ModelListing> listings;
    for (const Seat& seat : current_seats(*loader_)) listings.push_back(seat->listing());
    return listings;
}

std::optional<ModelListing> ModelManager::find(std::string_view name) const {
    const ModelLoader::Lock lock = loader_->lock();
    const Seat seat = seat_named(*loader_, name);
    return seat ? std::optional(seat->listing()) : std::nullopt;
}

ModelListing ModelManager::require(std::string_view name) const {
    const ModelLoader::Lock lock = loader_->lock();
    return require_seat(*loader_, name)->listing();
}

bool ModelManager::is_idle() const {
    return std::ranges::none_of(list(), [](const ModelListing& listing) {
        return listing.status && listing.status->stats.active + listing.status->stats.waiting > 0;
    });
}

void ModelManager::load(std::string_view name) {
    look_for(name);
    const ModelLoader::Lock lock = loader_->lock();
    const Seat seat = require_seat(*loader_, name);
    require_loadable(*seat->entry);
    if (!seat->takes_requests()) loader_->enqueue(seat, /*wants_lease=*/false);
}

void ModelManager::unload(std::string_view name) {
    if (!serves_many()) return;
    ModelLoader::Lock lock = loader_->lock();
    const Seat seat = require_seat(*loader_, name);
    loader_->dismiss(*seat);
    loader_->changed.wait(lock, [&] { return !seat->is_leaving || loader_->is_stopped(); });
}

void ModelManager::rescan() {
    if (!serves_many()) return;
    const std::scoped_lock scanning(scan_mutex_);
    std::vector<CatalogEntry> entries = options_.scan();
    const ModelLoader::Lock lock = loader_->lock();
    loader_->seat(std::move(entries));
}

void ModelManager::refresh() try { rescan(); } catch (const Error& failure) {
    log::warning("the models could not be listed again: {}", failure.what());
}

/// A model that was just copied into the folder, or pulled or removed by another process, needs no reload.
void ModelManager::look_for(std::string_view name) {
    const auto now = std::chrono::steady_clock::now();
    {
        const ModelLoader::Lock lock = loader_->lock();
        const Seat seat = seat_named(*loader_, name);
        if (name.empty() || (seat && !has_vanished(*seat)) || now < last_search_ + kSearchInterval) return;
        last_search_ = now;
    }
    refresh();
}

std::shared_ptr<void> ModelManager::watch(std::function<void(const ModelListing&)> listener) {
    const ModelLoader::Lock lock = loader_->lock();
    const auto place = loader_->listeners.insert(loader_->listeners.end(), std::move(listener));
    return {this, [place](ModelManager* self) {
                const ModelLoader::Lock held = self->loader_->lock();
                self->loader_->listeners.erase(place);
            }};
}

void ModelManager::stop() {
    ModelLoader::Lock lock = loader_->lock();
    loader_->stop(lock);
    std::vector<Seat> seats = loader_->seats();
    std::erase_if(seats, [](const Seat& seat) {
        return seat->phase == ModelSeat::Phase::preparing || seat->phase == ModelSeat::Phase::loading;
    });
    lock.unlock();
    for (const Seat& seat : seats) seat->model.stop();
    // This gives the holders time to pass the error on to their clients.
    lock.lock();
    loader_->changed.wait_for(lock, std::chrono::milliseconds(500),
                              [&] { return std::ranges::none_of(seats, &ModelSeat::leases); });
}

}  // namespace reprise::app
