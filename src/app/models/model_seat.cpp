#include "app/models/model_seat.h"

namespace reprise::app {

ModelState ModelSeat::state() const {
    const bool is_wanted = waiters > 0 || phase == Phase::preparing || phase == Phase::loading;
    if (phase == Phase::loaded || (phase == Phase::unloading && !is_asleep)) return ModelState::loaded;
    // A single model's clients know only these two states, as on `llama-server`.
    if (is_asleep && !(is_wanted && model.is_one_of_many())) return ModelState::sleeping;
    return is_wanted ? ModelState::loading : ModelState::unloaded;
}

std::optional<ModelSeat::Clock::time_point> ModelSeat::expiry() const {
    constexpr std::chrono::years kForever{100};  // The clock overflows at 292.
    const std::optional<std::chrono::milliseconds> stay = keep_alive ? keep_alive : sleeps_after;
    if (phase != Phase::loaded || !stay || stay->count() < 0 || *stay > kForever) return std::nullopt;
    return last_use + *stay;
}

ModelListing ModelSeat::listing() const {
    ModelListing made{
        .entry = entry, .state = state(), .failure = failure, .loads = loads, .waiters = waiters};
    if (made.state == ModelState::loading) made.progress = progress.value_or(0);
    if (const std::optional<Clock::time_point> due = expiry())
        made.expires_at = std::chrono::system_clock::now() + (*due - (leases > 0 ? last_use : Clock::now()));
    made.status = loaded == nullptr ? last_status : model.status_of(*loaded);
    return made;
}

}  // namespace reprise::app
