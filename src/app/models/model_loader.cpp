#include "app/models/model_loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "app/models/eviction.h"
#include "app/shared_memory.h"
#include "base/log.h"
#include "scheduler/engine_loop.h"

namespace reprise::app {
namespace {

using Phase = ModelSeat::Phase;
using SeatClock = ModelSeat::Clock;

/// How long the head of the queue waits for models to become idle by themselves, before they are drained.
constexpr std::chrono::seconds kPatience{1};

/// How often the loader looks at the queue and at the memory that running requests take.
constexpr std::chrono::milliseconds kLoaderPollTime{100};

/// Models that are loaded together leave at least one part in this many of the memory to their state.
constexpr uint64_t kLeastStateParts = 16;

/// Releases a lock for as long as it lives.
class Unlocked {
public:
    explicit Unlocked(ModelLoader::Lock& lock) : lock_(lock) { lock_.unlock(); }
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;
    ~Unlocked() { lock_.lock(); }

private:
    ModelLoader::Lock& lock_;
};

/// A model that was not on this machine has a file once it has been downloaded, and is still the same.
bool is_same_model(const CatalogEntry& old, const CatalogEntry& found) {
    const auto digest_of = [](const CatalogEntry& entry) {
        return entry.options.defaults.modelfile ? entry.options.defaults.modelfile->digest : "";
    };
    return digest_of(old) == digest_of(found) && old.name == found.name && old.arguments == found.arguments &&
           (old.file.empty() || old.file == found.file) && old.problem == found.problem;
}

}  // namespace

ModelLoader::ModelLoader(const ModelManagerOptions& options, std::shared_ptr<SharedMemory> memory,
                         documents::DocumentStore& documents)
    : options_(options), memory_(std::move(memory)), documents_(documents) {}

ModelLoader::~ModelLoader() {
    {
        Lock held = lock();
        stop(held);
    }
    thread_ = {};
    for (const Seat& seat : seats_) seat->preparer = {};
}

void ModelLoader::load_single(ModelOptions model, Lock& lock) {
    CatalogEntry entry{.options = model};
    ModelSeat& seat =
        *seats_.emplace_back(std::make_shared<ModelSeat>(nullptr, std::move(model), documents_));
    seat.sleeps_after = options_.sleeps_after;
    load(seat, lock);
    entry.name = seat.loaded->name;
    entry.file = seat.loaded->model.path();
    entry.options.model = seat.loaded->choice;
    seat.entry = std::make_shared<CatalogEntry>(std::move(entry));
    if (options_.sleeps_after && seat.model.unloading_loses_cache())
        log::warning("the llama.cpp engine's cache will be lost in each sleep, as --cache-disk is 0");
}

void ModelLoader::seat(std::vector<CatalogEntry> entries) {
    std::vector<Seat> earlier = std::exchange(seats_, {});
    for (CatalogEntry& found : entries) {
        const auto same = std::ranges::find_if(earlier, [&](const Seat& seat) {
            return !seat->is_retired && is_same_model(*seat->entry, found);
        });
        auto entry = std::make_shared<const CatalogEntry>(std::move(found));
        if (same != earlier.end()) {
            seats_.emplace_back(std::move(*same))->entry = std::move(entry);
            earlier.erase(same);
            continue;
        }
        ModelOptions options = entry->options;
        options.alias = entry->name;
        options.runtime.shared_memory = memory_;
        options.runtime.scheduler.model_name = entry->name;
        seats_.push_back(std::make_shared<ModelSeat>(std::move(entry), std::move(options), documents_));
    }
    for (const Seat& seat : seats_)
        seat->sleeps_after = seat->entry->sleeps_after ? seat->entry->sleeps_after : options_.sleeps_after;
    for (Seat& seat : earlier) {
        seat->is_retired = true;
        seat->is_leaving = seat->is_resident();
        // Those who wait for it look their model up again.
        serve(*seat, std::make_exception_ptr(UnknownModel("the model has changed")));
        seats_.push_back(std::move(seat));
    }
    announce();
}

void ModelLoader::start() {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::shared_ptr<const ModelLoader::Waiter> ModelLoader::enqueue(const Seat& seat, bool wants_lease) {
    if (is_stopped_) throw scheduler::shutting_down();
    ++seat->waiters;
    const auto waiter = queue_.emplace_back(std::make_shared<Waiter>(seat, wants_lease));
    const bool is_stale = seat->phase == Phase::prepared && memory_ && seat->model.has_changed_since_trial();
    if (seat->phase == Phase::unprepared || is_stale) prepare(*seat);
    announce();
    return waiter;
}

void ModelLoader::withdraw(const Waiter& waiter) {
    --waiter.seat->waiters;
    std::erase_if(queue_, [&](const auto& other) { return other.get() == &waiter; });
    // The thread may be in a long load, and the models that were drained for this waiter must not wait for
    // it.
    std::ignore = next_to_load();
    announce();
}

void ModelLoader::dismiss(ModelSeat& seat) {
    seat.waiters -= std::erase_if(
        queue_, [&](const auto& waiter) { return waiter->seat.get() == &seat && !waiter->wants_lease; });
    seat.is_leaving = seat.is_resident();
    seat.is_asleep = false;
    if (!seat.is_resident()) seat.last_status.reset();
    announce();
}

void ModelLoader::stop(Lock& lock) {
    is_stopped_ = true;
    for (const Seat& seat : seats_) serve(*seat, std::make_exception_ptr(scheduler::shutting_down()));
    announce();
    await_unload(lock);
}

void ModelLoader::await_unload(Lock& lock) {
    changed.wait(lock, [&] { return !std::ranges::contains(seats_, Phase::unloading, &ModelSeat::phase); });
}

void ModelLoader::run(const std::stop_token& stop) {
    Lock held = lock();
    while (!is_stopped_ && !stop.stop_requested()) {
        std::erase_if(seats_, [](const Seat& seat) {
            return seat->is_retired && !seat->is_resident() && seat->phase != Phase::preparing;
        });
        const Seat newcomer = next_to_load();
        if (const Seat leaving = next_to_unload()) {
            unload(*leaving, held);
        } else if (!newcomer) {
            changed.wait_until(held, next_deadline());
        } else {
            try {
                load(*newcomer, held);
            } catch (const std::exception& failure) {
                fail(*newcomer, failure);
            }
        }
    }
}

ModelLoader::Seat ModelLoader::next_to_unload() {
    for (const Seat& seat : seats_) {
        if (!seat->is_idle()) continue;
        if (seat->is_leaving) return seat;
        const std::optional<SeatClock::time_point> expiry = seat->expiry();
        if (!expiry || *expiry > SeatClock::now()) continue;
        seat->is_asleep = !seat->keep_alive;
        return seat;
    }
    // Running requests come before idle models.
    const bool is_overdrawn = memory_ && memory_->budget()->firm() > memory_->limit().bytes;
    const bool has_company = std::ranges::count_if(seats_, &ModelSeat::is_resident) > 1;
    return is_overdrawn && has_company ? least_recently_used(&ModelSeat::is_idle) : nullptr;
}

/// Also marks the models that must make room, and serves those who need wait no longer. A model that fits as
/// things are may go before the head of the queue.
ModelLoader::Seat ModelLoader::next_to_load() {
    for (const Seat& seat : seats_) seat->is_draining = false;
    Seat next;
    bool is_head = true;
    for (const auto& waiter : queue_) {
        if (waiter->seat->phase != Phase::prepared) continue;
        const std::vector<Seat> victims = victims_for(*waiter->seat);
        if (victims.empty()) {
            next = waiter->seat;
            break;
        }
        if (!std::exchange(is_head, false)) continue;
        // None is unloaded before all can be, so a waiter that leaves has cost nothing.
        const bool are_idle = std::ranges::all_of(victims, &ModelSeat::is_idle);
        for (const Seat& victim : victims) {
            victim->is_leaving |= are_idle;
            victim->is_draining = SeatClock::now() >= waiter->arrival + kPatience;
        }
        if (are_idle) break;
    }
    for (const Seat& seat : seats_) {
        if (seat->takes_requests()) serve(*seat);
    }
    return next;
}

std::vector<ModelLoader::Seat> ModelLoader::victims_for(const ModelSeat& newcomer) const {
    if (!memory_) return {};
    const std::vector<Seat> seats(std::from_range, seats_ | std::views::filter(&ModelSeat::is_resident));
    std::vector<ResidentModel> residents;
    residents.reserve(seats.size());
    for (const Seat& seat : seats) {
        residents.push_back({.bytes = seat->bytes,
                             .leases = seat->leases,
                             .last_use = seat->last_use,
                             .is_leaving = seat->is_leaving});
    }
    const ModelRoom room{.models = options_.max_loaded,
                         .bytes = memory_->room() - memory_->room() / kLeastStateParts};
    std::vector<Seat> victims;
    for (const size_t index : models_to_evict(residents, room, newcomer.bytes))
        victims.push_back(seats[index]);
    return victims;
}

ModelLoader::Seat ModelLoader::least_recently_used(
    const std::function<bool(const ModelSeat&)>& is_candidate) const {
    Seat oldest;
    for (const Seat& seat : seats_) {
        if (is_candidate(*seat) && (!oldest || seat->last_use < oldest->last_use)) oldest = seat;
    }
    return oldest;
}

SeatClock::time_point ModelLoader::next_deadline() const {
    const bool polls = memory_ && (!queue_.empty() || std::ranges::any_of(seats_, &ModelSeat::leases));
    SeatClock::time_point deadline = SeatClock::now() + (polls ? kLoaderPollTime : std::chrono::hours(1));
    for (const Seat& seat : seats_) {
        if (seat->is_idle()) deadline = std::min(deadline, seat->expiry().value_or(deadline));
    }
    return deadline;
}

/// On a thread of its own, because a download may take hours.
void ModelLoader::prepare(ModelSeat& seat) {
    seat.phase = Phase::preparing;
    seat.failure.clear();
    seat.preparer = std::jthread([this, &seat] {
        try {
            seat.model.prepare(progress_of(seat));
            const Lock held = lock();
            seat.phase = Phase::prepared;
            seat.bytes = seat.model.memory_bytes();
            announce();
        } catch (const std::exception& failure) {
            const Lock held = lock();
            fail(seat, failure);
        }
    });
}

/// A GPU's memory is outside the budget. If idle models do not free enough of it, --fit does with less.
void ModelLoader::make_room_on_gpus(const ModelSeat& newcomer, Lock& lock) {
    const auto is_idle_on_gpu = [](const ModelSeat& seat) {
        return seat.is_idle() && seat.loaded->model.is_on_device();
    };
    while (const Seat victim = least_recently_used(is_idle_on_gpu)) {
        if (is_stopped_ || newcomer.model.fits_free_gpu_memory()) return;
        unload(*victim, lock);
    }
}

void ModelLoader::load(ModelSeat& seat, Lock& lock) {
    seat.phase = Phase::loading;
    make_room_on_gpus(seat, lock);
    const SeatClock::time_point start = SeatClock::now();
    const LoadedModel* loaded = nullptr;
    {
        const Unlocked unlocked(lock);
        loaded = &seat.model.load(progress_of(seat));
        if (options_.prefills_when_idle && !memory_) seat.background_prefill.emplace(*loaded, documents_);
    }
    seat.phase = Phase::loaded;
    seat.loaded = loaded;
    seat.bytes = seat.model.memory_bytes();
    seat.last_use = SeatClock::now();
    seat.is_asleep = false;
    seat.last_status.reset();
    seat.failure.clear();
    seat.progress.reset();
    ++seat.loads;
    if (memory_) {
        log::info("loaded {:?} in {:.2f}s, with a context of {} tokens", loaded->name,
                  std::chrono::duration<double>(seat.last_use - start).count(),
                  loaded->scheduler.properties().context);
    }
    serve(seat);
    announce();
}

void ModelLoader::unload(ModelSeat& seat, Lock& lock) {
    ModelStatus& status = seat.last_status.emplace(seat.model.status_of(*seat.loaded));
    status.is_sleeping = seat.is_asleep;
    seat.phase = Phase::unloading;
    seat.loaded = nullptr;
    announce();
    {
        const Unlocked unlocked(lock);
        seat.background_prefill.reset();
        seat.model.unload();
    }
    if (!seat.model.has_engine()) status.stats.ram_bytes = status.stats.page_bytes = 0;
    if (!seat.is_asleep) {
        log::info("unloaded {:?}", seat.entry->name);
        seat.last_status.reset();
    } else {
        log::info("{}asleep after {}s without a request; the next one wakes the model",
                  memory_ ? fmt::format("{:?} is ", seat.entry->name) : "",
                  seat.sleeps_after.value_or(std::chrono::seconds()).count());
    }
    seat.phase = Phase::prepared;
    seat.is_leaving = false;
    seat.keep_alive.reset();
    if (seat.waiters > 0 && memory_ && seat.model.has_changed_since_trial()) prepare(seat);
    announce();
}

void ModelLoader::fail(ModelSeat& seat, const std::exception& failure) {
    const std::string message =
        memory_ ? fmt::format("the model {:?} cannot be loaded: {}", seat.entry->name, failure.what())
                : fmt::format("the model cannot wake: {}", failure.what());
    log::warning("{}", message);
    // One of many is prepared again, so that the next try evicts nothing if its file is at fault.
    seat.phase = memory_ ? Phase::unprepared : Phase::prepared;
    seat.failure = failure.what();
    seat.progress.reset();
    seat.is_leaving = false;
    if (memory_) {
        seat.is_asleep = false;
        seat.last_status.reset();
    }
    serve(seat, std::make_exception_ptr(Error(ErrorKind::unavailable, message)));
    announce();
}

ManagedModel::OnProgress ModelLoader::progress_of(ModelSeat& seat) {
    return [this, &seat](double part) {
        const Lock held = lock();
        if (is_stopped_) throw scheduler::shutting_down();
        seat.progress = std::max(seat.progress.value_or(0), std::floor(100 * part) / 100);
        announce();
    };
}

void ModelLoader::serve(ModelSeat& seat, const std::exception_ptr& failure) {
    if (std::exchange(seat.waiters, 0) == 0) return;
    for (const auto& waiter : queue_) {
        if (waiter->seat.get() != &seat) continue;
        waiter->is_done = true;
        waiter->failure = failure;
        if (!failure && waiter->wants_lease) ++seat.leases;
    }
    std::erase_if(queue_, [](const auto& waiter) { return waiter->is_done; });
    changed.notify_all();
}

void ModelLoader::announce() {
    changed.notify_all();
    for (const Seat& seat : seats_) {
        const bool has_new_state = std::exchange(seat->announced_state, seat->state()) != seat->state();
        const bool has_progressed = std::exchange(seat->announced_progress, seat->progress) != seat->progress;
        if (listeners.empty() || (!has_new_state && !has_progressed)) continue;
        const ModelListing listing = seat->listing();
        for (const Listener& listener : listeners) listener(listing);
    }
}

}  // namespace reprise::app
