// The real scheduler, disk cache and SQLite index, on a fake engine and a simulated disk. No thread runs
// them, so a seed decides everything: the requests, the faults, and how reads, writes and batches interleave.
//
// A run has two phases. Under faults, it checks safety: every logit equals a cold server's, and the budget
// holds. Then the faults stop, and it checks convergence: repeated prompts become hits from disk.

#include <ranges>

#include "base/log.h"
#include "scheduler/simulated_process.h"

namespace reprise::scheduler {
namespace {

/// The run of one seed. The seed's low four bits choose the kinds of fault, so every combination occurs.
class DiskSimulation {
public:
    DiskSimulation(kv::KvSpec shape, unsigned seed)
        : disk(seed),
          shape_(std::move(shape)),
          random_(seed),
          has_io_errors_((seed & 1U) != 0),
          has_full_disk_((seed & 2U) != 0),
          has_bit_flips_((seed & 4U) != 0),
          has_power_cuts_((seed & 8U) != 0),
          ram_bytes_(random_() % 3 * 10000),
          disk_bytes_((544 + random_() % 3 * 32) * 1024),
          prompts_{random_tokens(200, seed)} {}

    void run() {
        constexpr int kProcesses = 5;
        for (int i = 0; i < kProcesses && !testing::Test::HasFailure(); ++i) run_under_faults();
        disk.faults = {};
        disk.write_back();
        disk.power_cycle();
        for (size_t i = 1; i <= 3 && !testing::Test::HasFailure(); ++i)
            expect_convergence(prompts_[prompts_.size() - i]);
    }

    SimulatedDisk disk;
    size_t disk_hits = 0;  ///< Under faults, as is the next.
    size_t damage_reports = 0;

private:
    struct Client {
        Request request;
        std::shared_ptr<EventChannel> channel;
    };

    /// Without these faults no stored byte is ever wrong.
    [[nodiscard]] bool can_corrupt() const { return has_bit_flips_ || has_power_cuts_; }

    void choose_faults() {
        disk.faults = {};
        if (has_io_errors_) {
            disk.faults.io_error = random_() % 2 == 0 ? 0.0005 : 0.005;
            disk.faults.bad_sector = 0.002;
        }
        if (has_full_disk_ && random_() % 3 != 0)
            disk.faults.capacity = random_() % (disk.used_bytes() + 100000);
        if (has_bit_flips_) disk.faults.bit_flip = 0.005;
    }

    /// Repeats an earlier prompt, or forks from it.
    Request next_request() {
        Tokens prompt = prompts_[random_() % prompts_.size()];
        if (random_() % 3 != 0) {
            prompt.resize(random_() % std::min<size_t>(prompt.size(), 200));
            const size_t added = 20 + random_() % 100;
            prompt.append_range(random_tokens(added, random_()));
        }
        return request_for(prompts_.emplace_back(std::move(prompt)));
    }

    /// Runs a process until it exits, is killed or loses power.
    void run_under_faults() {
        choose_faults();
        const bool crashes = random_() % 3 != 0;
        if (crashes) disk.crash_after(random_() % 3000);
        std::vector<Client> clients;
        {
            SimulatedProcess process({.shape = shape_, .ram_bytes = ram_bytes_, .disk_bytes = disk_bytes_},
                                     disk);
            while (clients.size() < 10 && !disk.has_crashed()) {
                const Request request = next_request();
                clients.push_back({request, process.submit(request)});
                if (random_() % 10 == 0) clients[random_() % clients.size()].channel->cancel();
                if (random_() % 4 == 0) disk.write_back();
                run_steps(process, random_() % 60);
            }
            if (!crashes) run_steps(process, kMaxSteps);
        }
        for (const Client& client : clients) {
            const Answer answer =
                checked_answer(client, /*must_finish=*/!crashes && !client.channel->cancelled());
            disk_hits += answer.summary.source == CacheTier::disk ? 1 : 0;
            damage_reports += answer.summary.reason == cache::MissReason::damaged ? 1 : 0;
        }
        if (!can_corrupt()) {
            EXPECT_EQ(damage_reports, 0) << "an I/O error was taken for damage";
        }
        if (crashes && has_power_cuts_) disk.power_cycle();
        disk.restart();
    }

    void run_steps(SimulatedProcess& process, size_t steps) {
        for (; steps > 0 && !disk.has_crashed() && !testing::Test::HasFailure() && process.step(random_);
             --steps) {
            // Corruption can leave files that the index does not count, until the check after the next boot.
            if (!can_corrupt()) check_budget_and_index();
        }
    }

    void check_budget_and_index() {
        // The budget sets room aside for the request log, which is not simulated, and for the index.
        constexpr uint64_t kRequestLogBytes = uint64_t{256} * 1024;
        constexpr uint64_t kIndexBytes = uint64_t{128} * 1024;
        EXPECT_LE(disk.used_bytes(), disk_bytes_ - kRequestLogBytes);
        EXPECT_LE(disk.used_bytes(std::string(kSimulatedFolder) + "/records"),
                  disk_bytes_ - kRequestLogBytes - kIndexBytes);
        const uint64_t inode = disk.inode_number(std::string(kSimulatedFolder) + "/index.db");
        if (const uint64_t before = std::exchange(index_inode_, inode); before != 0 && !can_corrupt()) {
            EXPECT_EQ(inode, before) << "an intact index was discarded";
        }
    }

    /// Compares the client's logits with those of a server that has no cache.
    Answer checked_answer(const Client& client, bool must_finish) {
        Answer answer;
        while (const std::optional<Event> event = client.channel->receive({})) take(*event, answer);
        const auto [cold, is_new] = cold_answers_.try_emplace(client.request.prompt);
        if (is_new) cold->second = Server(shape_, {}).run(client.request).logprobs;
        std::vector<float> expected = cold->second;
        if (!must_finish) expected.resize(std::min(expected.size(), answer.logprobs.size()));
        EXPECT_EQ(answer.logprobs, expected) << answer.error;
        return answer;
    }

    /// Starts a process, has it answer one request, and stops it.
    RequestSummary ask_new_process(const Tokens& prompt) {
        SimulatedProcess process({.shape = shape_, .ram_bytes = ram_bytes_, .disk_bytes = disk_bytes_}, disk);
        const Client client{request_for(prompt), process.submit(request_for(prompt))};
        run_steps(process, kMaxSteps);
        check_budget_and_index();
        return checked_answer(client, /*must_finish=*/true).summary;
    }

    /// A search uncovers one kind of loss at a time: a gap in the index hides damaged pages, and those hide a
    /// damaged checkpoint. Each takes one request to repair.
    void expect_convergence(const Tokens& prompt) {
        constexpr int kRepairs = 3;
        for (int i = 0; i < kRepairs; ++i) ask_new_process(prompt);
        const RequestSummary summary = ask_new_process(prompt);
        EXPECT_EQ(summary.source, CacheTier::disk);
        EXPECT_EQ(summary.computed_tokens, 1);
    }

    static constexpr size_t kMaxSteps = 100000;

    kv::KvSpec shape_;
    std::mt19937 random_;
    bool has_io_errors_;
    bool has_full_disk_;
    bool has_bit_flips_;
    bool has_power_cuts_;
    uint64_t ram_bytes_;
    uint64_t disk_bytes_;
    std::vector<Tokens> prompts_;
    std::map<Tokens, std::vector<float>> cold_answers_;
    uint64_t index_inode_ = 0;
};

class SimulatedFaults : public testing::TestWithParam<kv::KvSpec> {
protected:
    void SetUp() override { log::set_level(log::Level::error); }
    void TearDown() override { log::set_level(log::Level::warning); }
};

TEST_P(SimulatedFaults, ChangeNoLogitAndTheCacheRecovers) {
    // With --gtest_shuffle --gtest_repeat=N, each repetition tries other seeds.
    constexpr unsigned kSeeds = 32;
    const unsigned first =
        GTEST_FLAG_GET(shuffle) ? kSeeds * testing::UnitTest::GetInstance()->random_seed() : 0;
    std::map<std::string, size_t> totals;
    for (unsigned seed = first; seed < first + kSeeds; ++seed) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        DiskSimulation simulation(GetParam(), seed);
        simulation.run();
        ASSERT_FALSE(HasFailure());
        const SimulatedDisk::Counts& counts = simulation.disk.counts;
        totals["disk hits"] += simulation.disk_hits;
        totals["damage reports"] += simulation.damage_reports;
        totals["I/O errors"] += counts.io_errors;
        totals["full writes"] += counts.full_writes;
        totals["bit flips"] += counts.bit_flips;
        totals["bad reads"] += counts.bad_reads;
        totals["lost sectors"] += counts.lost_sectors;
    }
    // A run that met no faults, or never used the disk, would prove nothing.
    for (const auto& [name, total] : totals) {
        RecordProperty(name, std::to_string(total));
        EXPECT_GE(total, 10) << name;
    }
}

TEST_P(SimulatedFaults, ASeedReplaysExactly) {
    const auto trace_of = [](unsigned seed) {
        DiskSimulation simulation(GetParam(), seed);
        simulation.run();
        return simulation.disk.trace();
    };
    constexpr unsigned kAllFaults = 15;
    const uint64_t trace = trace_of(kAllFaults);
    EXPECT_NE(trace_of(kAllFaults + 16), trace);
    EXPECT_EQ(trace_of(kAllFaults), trace);
}

INSTANTIATE_TEST_SUITE_P(, SimulatedFaults, every_shape());

}  // namespace
}  // namespace reprise::scheduler
