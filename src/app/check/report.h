#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "app/check/agreement.h"
#include "cache/cache_tier.h"
#include "scheduler/engine_client.h"

namespace reprise::check {

/// What was run.
struct Setup {
    std::string model;
    std::string architecture;
    uint64_t parameters = 0;
    uint64_t weight_bytes = 0;
    std::string draft_model;  ///< Empty if there is none.
    size_t adapters = 0;      ///< LoRA adapters.
    std::string placement;    ///< As in Model::placement.
    std::string llama_build;
    scheduler::EngineProperties engine;
};

/// One way of getting an answer, compared with a cold run of the same request.
struct Trial {
    enum class Status : uint8_t { passed, failed, skipped };

    std::string_view name;       ///< For programs.
    std::string_view title;      ///< For people.
    bool promises_bits = false;  ///< If false, the answer may differ by rounding.

    Status status = Status::passed;
    std::string reason;  ///< Why it failed or was skipped.

    // These three are sums over the trial's requests.
    size_t prompt_tokens = 0;
    size_t reused_tokens = 0;
    size_t expected_tokens = 0;  ///< The fewest that it should reuse.
    cache::CacheTier source = cache::CacheTier::none;

    std::optional<Agreement> agreement;  ///< The worst of its answers. Absent if it had none.

    /// The first failure stands, whatever else the trial meets.
    void fail(std::string why) { conclude(Status::failed, std::move(why)); }
    void skip(std::string why) { conclude(Status::skipped, std::move(why)); }

    /// Adds one answer's agreement, and fails if that is less than the engine promises.
    void judge(const Agreement& found);

private:
    void conclude(Status outcome, std::string why);
};

struct Speed {
    size_t tokens = 0;
    double seconds = 0;

    [[nodiscard]] double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
};

/// Each is absent if nothing measured it.
struct Speeds {
    std::optional<Speed> prefill;
    std::optional<Speed> decode;
    std::optional<Speed> restore_from_ram;
    std::optional<Speed> restore_from_disk;
    std::optional<Speed> embedding;
};

struct GpuUse {
    std::string name;
    std::string description;
    uint64_t total_bytes = 0;
    uint64_t free_bytes = 0;   ///< With the model loaded.
    uint64_t taken_bytes = 0;  ///< How much less is free than before it was.
};

struct MemoryUse {
    uint64_t peak_bytes = 0;        ///< Resident in this process, with the mapped weights.
    uint64_t token_bytes = 0;       ///< The state of one token. Zero if state is not kept by token.
    uint64_t checkpoint_bytes = 0;  ///< Zero if the model needs none, or if they grow with the prompt.
    std::vector<GpuUse> gpus;
};

struct Report {
    Setup setup;
    std::vector<Trial> trials;
    Speeds speeds;
    MemoryUse memory;
    std::vector<std::string> notes;  ///< Sentences on what the trials left out, or what affects a figure.
    double seconds = 0;

    [[nodiscard]] size_t count(Trial::Status status) const;
};

}  // namespace reprise::check
