#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "model/vision/projector.h"
#include "scheduler/vision/image_spans.h"

namespace reprise::scheduler {

/// Encodes tiles on a thread of its own, in the order asked, so that answers go on meanwhile.
///
/// An image whose state is cached never comes here. Recent rows are kept for those whose state cannot be
/// used, such as the same image after another text. Any thread may call.
class ImageEncoder {
public:
    /// A tile's rows, now or to come. If all let go of it before its turn, it is not encoded.
    class Ticket {
    public:
        [[nodiscard]] bool has_rows() const { return has_ended_ && !failure_; }
        [[nodiscard]] std::span<const float> rows() const { return rows_; }

        /// Throws what went wrong, if it has ended without rows.
        void check() const;

    private:
        friend class ImageEncoder;

        Key image_key_{};
        size_t tile_ = 0;
        std::optional<std::string> tenant_;
        model::ImageRef image_;  ///< Until it has ended.
        std::vector<float> rows_;
        std::exception_ptr failure_;
        std::atomic<bool> has_ended_ = false;
    };

    /// Keeps at most `budget` bytes of rows, and calls `on_end` on its thread whenever a ticket has ended.
    /// `projector` must outlive this.
    ImageEncoder(model::Projector& projector, uint64_t budget, std::function<void()> on_end);

    /// Tickets are shared within a `tenant`. One without is neither shared nor kept.
    std::shared_ptr<const Ticket> submit(const ImageSpan& span, const std::optional<std::string>& tenant);

    struct Stats {
        uint64_t tiles = 0;  ///< Encoded since the start.
        double seconds = 0;
        uint64_t bytes = 0;  ///< Kept now.
    };
    [[nodiscard]] Stats stats() const;

private:
    void work(const std::stop_token& stop);
    std::shared_ptr<Ticket> next(const std::stop_token& stop);
    void complete(const std::shared_ptr<Ticket>& ticket, double seconds);

    model::Projector& projector_;
    uint64_t budget_;
    std::function<void()> on_end_;

    mutable std::mutex mutex_;
    std::condition_variable_any has_work_;
    std::list<std::shared_ptr<Ticket>> queue_;  ///< The first may be under way.
    std::list<std::shared_ptr<Ticket>> cache_;  ///< Least recently used first.
    Stats stats_;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
