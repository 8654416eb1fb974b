#include "app/check/report.h"

#include <algorithm>
#include <utility>

namespace reprise::check {

void Trial::judge(const Agreement& found) {
    agreement = worse(agreement.value_or(Agreement()), found);
    if (!found.is_within_rounding) {
        fail("the answer differs from the cold one by more than rounding");
    } else if (promises_bits && !found.has_same_bits) {
        fail("the answer does not have the cold one's bits");
    }
}

void Trial::conclude(Status outcome, std::string why) {
    if (status == Status::failed) return;
    status = outcome;
    reason = std::move(why);
}

size_t Report::count(Trial::Status status) const {
    return static_cast<size_t>(std::ranges::count(trials, status, &Trial::status));
}

}  // namespace reprise::check
