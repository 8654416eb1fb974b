#include "scheduler/encoder_only_client.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "scheduler/adapter_scales.h"

namespace reprise::scheduler {
namespace {

class EncoderOnlyClient final : public EngineClient {
public:
    EncoderOnlyClient(engine::Embedder::Traits traits, const SchedulerOptions& options)
        : traits_(std::move(traits)), adapters_(traits_.adapters, options.applies_adapters) {}

    [[nodiscard]] EngineProperties properties() const override {
        return {.engine = traits_.engine,
                .context = traits_.longest,
                .total_context = traits_.longest,
                .exact = traits_.exact};
    }

    [[nodiscard]] SchedulerStats stats() const override { return {}; }
    [[nodiscard]] std::vector<Slot> slots() const override { return {}; }

    [[nodiscard]] AdapterScales& adapters() override { return adapters_; }

    RequestHandle submit(Request /*request*/) override { throw_unsupported(); }

    SlotStateSpec slot_state_spec() override { throw_unsupported(); }
    SlotState export_slot(const std::string& /*tenant*/, size_t /*slot*/) override { throw_unsupported(); }
    void import_slot(size_t /*slot*/, SlotState /*state*/) override { throw_unsupported(); }
    size_t erase_slot(const std::string& /*tenant*/, size_t /*slot*/) override { throw_unsupported(); }

    std::vector<CachedLength> locate(const std::string& /*tenant*/,
                                     std::span<const TokenSpan> prompts) override {
        return std::vector<CachedLength>(prompts.size());
    }

    std::vector<CachedLength> probe(const std::string& /*tenant*/,
                                    std::span<const cache::PagedPrompt> prompts) override {
        return std::vector<CachedLength>(prompts.size());
    }

    std::optional<Key> root_key(const std::string& /*tenant*/) override { return std::nullopt; }
    [[nodiscard]] uint64_t document_budget() const override { return 0; }
    uint64_t document_bytes(size_t /*tokens*/) override { return 0; }
    cache::Outline outline(const std::string& /*tenant*/) override { return {}; }
    void claim_document(const Request& /*reading*/) override {}
    void forget_document(const Invalidation& /*invalidation*/) override {}
    void clear_ram(const std::string& /*tenant*/) override {}
    MemoryBudget::Charge reserve_memory(uint64_t /*bytes*/) override { return {}; }
    int64_t disk_epoch() override { return 0; }
    void stop() override {}

private:
    [[noreturn]] void throw_unsupported() const {
        throw Error(
            ErrorKind::unsupported,
            fmt::format("this model is an encoder, which generates no text and keeps no state: use {}, or "
                        "start the server with a language model",
                        traits_.pooling == engine::Pooling::rank ? "/v1/rerank" : "/v1/embeddings"));
    }

    engine::Embedder::Traits traits_;
    AdapterScales adapters_;
};

}  // namespace

std::unique_ptr<EngineClient> make_encoder_only_client(const engine::Embedder::Traits& traits,
                                                       const SchedulerOptions& options) {
    return std::make_unique<EncoderOnlyClient>(traits, options);
}

}  // namespace reprise::scheduler
