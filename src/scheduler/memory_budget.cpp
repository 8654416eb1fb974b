#include "scheduler/memory_budget.h"

namespace reprise::scheduler {

MemoryBudget::Charge::Charge(std::shared_ptr<MemoryBudget> budget, uint64_t bytes)
    : budget_(std::move(budget)), bytes_(bytes) {
    budget_->change(bytes_, 0, nullptr);
}

MemoryBudget::Charge::~Charge() {
    if (budget_) budget_->change(-bytes_, 0, nullptr);
}

MemoryBudget::Share::Share(std::shared_ptr<MemoryBudget> budget, std::function<void()> wake)
    : budget_(std::move(budget)), wake_(std::move(wake)) {
    const std::scoped_lock lock(budget_->mutex_);
    budget_->shares_.push_back(this);
}

MemoryBudget::Share::~Share() {
    hold(0, 0);
    note_pages(0);
    leave_line();
    const std::scoped_lock lock(budget_->mutex_);
    std::erase(budget_->shares_, this);
}

uint64_t MemoryBudget::Share::room() const {
    return left_of(budget_->limit_, budget_->firm_ - firm_bytes_);
}

uint64_t MemoryBudget::Share::idle_room(uint64_t spare) const {
    const std::scoped_lock lock(budget_->mutex_);
    return std::max(left_of(spare, budget_->idle_ - idle_bytes_), spare / budget_->shares_.size());
}

void MemoryBudget::Share::hold(uint64_t firm_bytes, uint64_t idle_bytes) {
    budget_->change(firm_bytes - std::exchange(firm_bytes_, firm_bytes),
                    idle_bytes - std::exchange(idle_bytes_, idle_bytes), this);
}

void MemoryBudget::Share::ask_to_overdraw() {
    const std::scoped_lock lock(budget_->mutex_);
    if (!std::ranges::contains(budget_->line_, this)) budget_->line_.push_back(this);
}

void MemoryBudget::Share::leave_line() {
    const std::scoped_lock lock(budget_->mutex_);
    if (std::erase(budget_->line_, this) > 0) budget_->wake_others(this);
}

bool MemoryBudget::Share::may_overdraw() const {
    const std::scoped_lock lock(budget_->mutex_);
    return budget_->line_.empty() || budget_->line_.front() == this;
}

void MemoryBudget::change(uint64_t firm_change, uint64_t idle_change, const Share* changer) {
    const std::scoped_lock lock(mutex_);
    const uint64_t firm_before = firm_;
    const uint64_t used_before = used();
    firm_ += firm_change;
    idle_ += idle_change;
    const bool has_grown = firm_ > firm_before || used() > used_before;
    if ((has_grown && used() > limit_) || (firm_ < firm_before && !line_.empty())) wake_others(changer);
}

void MemoryBudget::wake_others(const Share* changer) const {
    for (const Share* share : shares_) {
        if (share != changer) share->wake_();
    }
}

}  // namespace reprise::scheduler
