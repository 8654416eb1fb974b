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

/// Runs the vision encoder on its own thread, one tile at a time in order of submission, so that decoding
/// continues meanwhile.
///
/// An image whose KV state is cached is never submitted. Recent embeddings (rows) are cached for images whose
/// KV state cannot be reused, such as the same image after a different text. Any thread may call.
class ImageEncoder {
public:
    /// A future for one tile's embeddings. A tile is skipped if every holder drops its ticket before it is
    /// encoded.
    class Ticket {
    public:
        [[nodiscard]] bool has_rows() const { return has_ended_ && !failure_; }
        [[nodiscard]] std::span<const float> rows() const { return rows_; }

        /// Rethrows the encoder's exception, if it failed.
        void check() const;

    private:
        friend class ImageEncoder;

        Key image_key_{};
        size_t tile_ = 0;
        std::optional<std::string> tenant_;
        model::ImageRef image_;  ///< Released once it is encoded.
        std::vector<float> rows_;
        std::exception_ptr failure_;
        std::atomic<bool> has_ended_ = false;
    };

    /// Caches at most `budget` bytes of embeddings, and calls `on_end` on the encoder thread after each tile.
    /// `projector` must outlive this.
    ImageEncoder(model::Projector& projector, uint64_t budget, std::function<void()> on_end);

    /// Tickets are shared within a `tenant`. Without a tenant, the result is neither shared nor cached.
    std::shared_ptr<const Ticket> submit(const ImageSpan& span, const std::optional<std::string>& tenant);

    struct Stats {
        uint64_t tiles = 0;  ///< Encoded since the start.
        double seconds = 0;
        uint64_t bytes = 0;  ///< Currently cached.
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
    std::list<std::shared_ptr<Ticket>> queue_;  ///< The first may be in progress.
    std::list<std::shared_ptr<Ticket>> cache_;  ///< Least recently used first.
    Stats stats_;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
