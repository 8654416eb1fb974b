#include "api/answer.h"

#include <chrono>
#include <optional>
#include <utility>
#include <variant>

namespace reprise::api {

Answer await_answer(scheduler::Job job, const Observer& observer) {
    constexpr std::chrono::milliseconds kPatience(50);
    Answer answer;
    while (observer.still_wanted()) {
        std::optional<scheduler::Event> event = job.next(kPatience);
        if (!event) continue;
        if (const auto* progress = std::get_if<scheduler::Progress>(&*event)) {
            if (observer.on_progress) observer.on_progress(*progress);
        } else if (auto* piece = std::get_if<scheduler::Piece>(&*event)) {
            if (observer.on_piece) observer.on_piece(*piece);
            answer.text += piece->text;
            answer.pieces.push_back(std::move(*piece));
        } else if (auto* summary = std::get_if<scheduler::Summary>(&*event)) {
            answer.summary = std::move(*summary);
            return answer;
        } else {
            throw Error(std::get<Error>(*event));
        }
    }
    throw Error(Fault::unavailable, "the request was cancelled");
}

}  // namespace reprise::api
