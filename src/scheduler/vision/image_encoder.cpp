#include "scheduler/vision/image_encoder.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {

void ImageEncoder::Ticket::check() const {
    if (has_ended_ && failure_) std::rethrow_exception(failure_);
}

ImageEncoder::ImageEncoder(model::Projector& projector, uint64_t budget, std::function<void()> on_end)
    : projector_(projector),
      budget_(budget),
      on_end_(std::move(on_end)),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

std::shared_ptr<const ImageEncoder::Ticket> ImageEncoder::submit(const ImageSpan& span,
                                                                 const std::optional<std::string>& tenant) {
    const auto is_same = [&](const std::shared_ptr<Ticket>& known) {
        return tenant && known->image_key_ == span.image->key && known->tile_ == span.tile &&
               known->tenant_ == tenant;
    };
    const std::scoped_lock lock(mutex_);
    if (const auto cached = std::ranges::find_if(cache_, is_same); cached != cache_.end()) {
        cache_.splice(cache_.end(), cache_, cached);
        return *cached;
    }
    if (const auto queued = std::ranges::find_if(queue_, is_same); queued != queue_.end()) return *queued;

    const auto ticket = queue_.emplace_back(std::make_shared<Ticket>());
    ticket->image_key_ = span.image->key;
    ticket->tile_ = span.tile;
    ticket->tenant_ = tenant;
    ticket->image_ = span.image;
    has_work_.notify_one();
    return ticket;
}

ImageEncoder::Stats ImageEncoder::stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
}

void ImageEncoder::work(const std::stop_token& stop) {
    while (const std::shared_ptr<Ticket> ticket = next(stop)) {
        const auto start = std::chrono::steady_clock::now();
        const model::ImageRef image = std::exchange(ticket->image_, nullptr);
        try {
            ticket->rows_ = projector_.encode(*image, ticket->tile_, stop);
        } catch (...) {
            ticket->failure_ = std::current_exception();
        }
        const double seconds =
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        if (!ticket->failure_) {
            log::info("[image] encoded tile={} of {} tokens={} ms={:.0f}", ticket->tile_ + 1,
                      image->tiles.size(), image->tiles[ticket->tile_].size, 1000 * seconds);
        }
        complete(ticket, seconds);
        on_end_();
    }
}

/// Null once a stop is requested.
std::shared_ptr<ImageEncoder::Ticket> ImageEncoder::next(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, stop, [&] {
        // Only submit() creates a second owner, so a count of one cannot rise while the lock is held.
        std::erase_if(queue_, [](const std::shared_ptr<Ticket>& ticket) { return ticket.use_count() == 1; });
        return !queue_.empty();
    });
    return stop.stop_requested() ? nullptr : queue_.front();
}

void ImageEncoder::complete(const std::shared_ptr<Ticket>& ticket, double seconds) {
    const std::scoped_lock lock(mutex_);
    queue_.pop_front();
    stats_.tiles += ticket->failure_ ? 0 : 1;
    stats_.seconds += seconds;
    if (ticket->tenant_ && !ticket->failure_ && ticket->rows().size_bytes() <= budget_) {
        cache_.push_back(ticket);
        stats_.bytes += ticket->rows().size_bytes();
    }
    for (; stats_.bytes > budget_; cache_.pop_front()) stats_.bytes -= cache_.front()->rows().size_bytes();
    ticket->has_ended_ = true;
}

}  // namespace reprise::scheduler
