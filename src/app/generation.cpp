#include "app/generation.h"

#include <fmt/format.h>

#include <chrono>
#include <list>
#include <optional>
#include <utility>
#include <variant>

namespace reprise::app {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

/// Builds one request's result from its events.
class Receiver {
public:
    Receiver(size_t index, GenerationResult& answer, const GenerationObserver& observer)
        : index_(index), answer_(answer), observer_(observer) {}

    [[nodiscard]] size_t index() const { return index_; }
    [[nodiscard]] bool has_ended() const { return has_ended_; }

    void operator()(const scheduler::PrefillProgress& progress) {
        if (observer_.on_progress) observer_.on_progress(progress);
        if (!answer_.tokens.empty()) return;
        answer_.summary.slot = progress.slot;
        answer_.summary.reason = progress.reason;
        answer_.summary.cached_tokens = progress.cached;
        answer_.summary.computed_tokens = progress.done - progress.cached;
        answer_.summary.prompt_ms = elapsed_ms();
        if (observer_.on_update) observer_.on_update(index_, answer_);
    }

    void operator()(scheduler::OutputToken piece) {
        if (observer_.on_token) observer_.on_token(piece);
        answer_.text += piece.text;
        answer_.tokens.push_back(std::move(piece));
        answer_.summary.generated_tokens = answer_.tokens.size();
        answer_.summary.generate_ms = elapsed_ms() - answer_.summary.prompt_ms;
        if (observer_.on_update) observer_.on_update(index_, answer_);
    }

    void operator()(scheduler::RequestSummary summary) {
        if (summary.stop == scheduler::FinishReason::dead_end) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("the answer is stuck at its token {}: check that `grammar` is not ambiguous "
                            "and matches its triggers, and that `logit_bias` leaves a token that fits",
                            summary.generated_tokens));
        }
        answer_.summary = std::move(summary);
        has_ended_ = true;
        if (observer_.on_end) observer_.on_end(index_, answer_);
    }

    void operator()(const Error& error) const { throw Error(error); }

private:
    /// Since the first event.
    double elapsed_ms() {
        const Clock::time_point now = Clock::now();
        if (!start_) start_ = now;
        return std::chrono::duration<double, std::milli>(now - *start_).count();
    }

    size_t index_;
    GenerationResult& answer_;
    const GenerationObserver& observer_;
    std::optional<Clock::time_point> start_;
    bool has_ended_ = false;
};

}  // namespace

std::vector<GenerationResult> await_results(std::vector<scheduler::RequestHandle> handles,
                                            const GenerationObserver& observer) {
    std::vector<GenerationResult> answers(handles.size());
    std::list<Receiver> open;
    for (size_t index = 0; index < handles.size(); ++index)
        open.emplace_back(index, answers[index], observer);

    // A thread can block on only one handle, so with several it uses a short timeout and polls the others.
    const milliseconds timeout(handles.size() == 1 ? 50 : 5);
    for (milliseconds wait(0); !open.empty(); open.remove_if(std::mem_fn(&Receiver::has_ended))) {
        if (!observer.still_wanted()) throw Error(ErrorKind::unavailable, "the request was cancelled");
        bool heard = false;
        for (Receiver& receiver : open) {
            if (auto event = handles[receiver.index()].next(std::exchange(wait, milliseconds(0)))) {
                std::visit(receiver, std::move(*event));
                heard = true;
            }
        }
        if (!heard) wait = timeout;
    }
    return answers;
}

GenerationResult await_result(scheduler::RequestHandle handle, const GenerationObserver& observer) {
    std::vector<scheduler::RequestHandle> handles;
    handles.push_back(std::move(handle));
    return std::move(await_results(std::move(handles), observer).front());
}

}  // namespace reprise::app
