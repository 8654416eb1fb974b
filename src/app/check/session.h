#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "app/check/check.h"
#include "app/check/prose.h"

namespace reprise::check {

/// What all trials of one check share: the model through its restart, and the report so far.
class Session {
public:
    /// Loads the model. `store` and `observer` must outlive this.
    Session(app::ModelOptions options, const ScratchStore& store, const Observer& observer);

    [[nodiscard]] const app::ModelOptions& options() const { return options_; }
    [[nodiscard]] const std::function<bool()>& still_wanted() const { return observer_.still_wanted; }
    [[nodiscard]] Report& report() { return report_; }

    /// Valid until restart().
    [[nodiscard]] const app::LoadedModel& loaded() const { return *loaded_; }

    /// Destroys the model with its engine and its RAM tier, as the end of a server does, and loads it again.
    void restart();

    /// See Prose.
    [[nodiscard]] Tokens opening(size_t count) { return prose_.opening(loaded_->model.vocabulary(), count); }
    [[nodiscard]] Tokens text(size_t count) { return prose_.next(loaded_->model.vocabulary(), count); }

    void expect_steps(size_t count) { total_steps_ = count; }
    void begin_step(std::string_view title) { observer_.on_step(title, steps_++, total_steps_); }

    /// Has `body` fill in `trial` as one step, and adds that to the report. An `internal` Error fails it.
    void run(Trial trial, const std::function<void(Trial&)>& body);

private:
    void load(bool is_first);

    app::ModelOptions options_;
    const ScratchStore& store_;
    const Observer& observer_;
    app::ModelFiles files_{.pinned = std::make_shared<PinnedFiles>()};
    std::unique_ptr<app::LoadedModel> loaded_;
    Prose prose_;
    Report report_;
    size_t steps_ = 0;
    size_t total_steps_ = 0;
};

}  // namespace reprise::check
