// Workloads that compete for batches, slots, memory and the cache, in a SimulatedProcess. A seed chooses the
// server, the requests, and how reads, writes and batches interleave. Whoever wins, each answer has the
// logits of a cold server.

#include <array>
#include <list>

#include "base/log.h"
#include "scheduler/simulated_process.h"

namespace reprise::scheduler {
namespace {

constexpr size_t kFakeBatch = 50;

class Competition : public testing::TestWithParam<kv::KvSpec> {
protected:
    struct Client {
        Request request;
        std::shared_ptr<EventChannel> channel;
        Answer answer;
        size_t prefilled = 0;
        bool has_ended = false;
    };

    void SetUp() override { log::set_level(log::Level::error); }
    void TearDown() override { log::set_level(log::Level::warning); }

    /// Runs `workload` with each seed, on an empty disk.
    void for_seeds(unsigned count, const std::function<void(unsigned)>& workload) {
        for (unsigned seed = 0; seed < count && !HasFailure(); ++seed) {
            SCOPED_TRACE(testing::Message() << "seed " << seed);
            process.reset();
            disk_.emplace(seed);
            random.seed(seed);
            setup = {.shape = GetParam(),
                     .ram_bytes = kMiB,
                     .disk_bytes = 16 * kMiB,
                     .token_time = std::chrono::milliseconds(10)};
            workload(seed);
            if (!HasFailure()) finish();
        }
    }

    /// Starts a new process on the same disk.
    void start() {
        process.emplace(setup, *disk_);
        process->has_quick_disk = true;
    }

    Client& submit(const Request& request) {
        return clients_.emplace_back(request, process->submit(request));
    }

    void step() {
        ASSERT_TRUE(process->step(random)) << "the server is idle while a request waits";
        for (Client& client : clients_) {
            while (const std::optional<Event> event =
                       client.has_ended ? std::nullopt : client.channel->receive({})) {
                client.has_ended = take(*event, client.answer);
                if (const auto* progress = std::get_if<PrefillProgress>(&*event))
                    client.prefilled = progress->done - progress->cached;
            }
        }
        invariant();
    }

    void run_until(const std::function<bool()>& is_done) {
        for (int steps = 0; !is_done() && !HasFailure(); ++steps) {
            ASSERT_LT(steps, 100000);
            step();
        }
    }

    RequestSummary ask(const Request& request) {
        const Client& client = submit(request);
        run_until([&] { return client.has_ended; });
        return client.answer.summary;
    }

    /// Answers all that is open, and compares the answers with a cold server's.
    void finish() {
        run_until([&] { return process->stats.active + process->stats.waiting == 0 && are_all_answered(); });
        for (const Client& client : std::exchange(clients_, {})) {
            if (client.channel->cancelled()) continue;
            const auto [cold, is_new] =
                cold_answers_.try_emplace({client.request.prompt, client.request.max_tokens});
            if (is_new) cold->second = Server(setup.shape, {}).run(client.request).logprobs;
            EXPECT_EQ(client.answer.error, "");
            EXPECT_EQ(client.answer.logprobs, cold->second);
        }
        invariant = [] {};
    }

    static Request cold_prompt(size_t tokens, unsigned seed, const std::string& tenant = "default") {
        return {.prompt = random_tokens(tokens, seed), .tenant = tenant, .max_tokens = 1, .top_logprobs = 0};
    }

    static Request document(const std::string& id, const Tokens& text) {
        return {.prompt = text, .max_tokens = 0, .documents = {{.id = id, .end = text.size(), .version = 1}}};
    }

private:
    [[nodiscard]] bool are_all_answered() const {
        return std::ranges::all_of(
            clients_, [](const Client& client) { return client.has_ended || client.channel->cancelled(); });
    }

    std::optional<SimulatedDisk> disk_;
    std::list<Client> clients_;
    std::map<std::pair<Tokens, std::optional<size_t>>, std::vector<float>> cold_answers_;

protected:
    std::mt19937 random;
    SimulatedProcess::Setup setup;
    std::optional<SimulatedProcess> process;
    std::function<void()> invariant = [] {};  ///< Checked after each step.
};

// A real hit arrives during a batch, which is the first of its two.
TEST_P(Competition, AHitBesideColdPromptsWaitsForTwoBatchesAtMost) {
    for_seeds(24, [&](unsigned seed) {
        // In its way are the cold prompts' batches, or also their slots, or their context.
        setup.slots = seed % 3 == 1 ? 1 + random() % 2 : 4;
        setup.context = seed % 3 == 2 ? 700 : 4096;
        setup.has_draft = random() % 2 == 0;
        const bool is_on_disk = !setup.has_draft && random() % 2 == 0;
        const std::string tenant = random() % 2 == 0 ? "default" : "other";
        start();
        const Tokens text = random_tokens(200, 1);
        ask(document("text", text));
        if (is_on_disk) start();

        const Client& cold = submit(cold_prompt(600, 2, tenant));
        for (size_t more = random() % 3; more > 0; --more)
            submit(cold_prompt(600, random() % 2 == 0 ? 2 : 3, tenant));  // Of the seed 2, it is a follower.
        run_until([&, tokens = 1 + random() % 300] { return cold.prefilled >= tokens; });
        const size_t before = process->engine.computed;
        const Client& hit = submit(request_for(text + random_tokens(16, 4)));
        run_until([&] { return !hit.answer.tokens.empty(); });
        EXPECT_LE(hit.prefilled, 16 + 2);
        EXPECT_LE(process->engine.computed - before - hit.prefilled, kFakeBatch);

        run_until([&] { return cold.has_ended; });
        EXPECT_EQ(cold.answer.summary.computed_tokens, 600);
        EXPECT_LE(process->engine.computed - before, 2 * 600 + 16 + 2 + 5) << "work was thrown away";
    });
}

TEST_P(Competition, AFollowerOfALongPromptGoesBeforeALongerPrefill) {
    for_seeds(2, [&](unsigned /*seed*/) {
        start();
        const Client& leader = submit(cold_prompt(900, 1));
        run_until([&] { return leader.prefilled > 0; });
        const Client& other = submit(cold_prompt(500, 2));
        const Client& follower = submit(request_for(head(leader.request.prompt, 200) + random_tokens(16, 3)));
        run_until([&] { return !follower.answer.tokens.empty(); });
        EXPECT_EQ(follower.prefilled, 16);
        EXPECT_LE(leader.prefilled + other.prefilled, 200 + 3 * kFakeBatch);
    });
}

TEST_P(Competition, ShortPromptsGoFirstButTheOldestKeepsItsShare) {
    for_seeds(3, [&](unsigned seed) {
        setup.slots = std::array{1, 2, 8}.at(seed);
        setup.token_time = std::chrono::milliseconds(30);
        start();
        const Client& oldest = submit(cold_prompt(600, 1));
        run_until([&] { return oldest.prefilled > 0; });
        std::vector<const Client*> shorts;
        const auto answered = [&] { return std::ranges::count_if(shorts, &Client::has_ended); };
        run_until([&] {
            while (std::ssize(shorts) - answered() < 5) {
                Request request = cold_prompt(40, 2);
                request.salt = std::to_string(shorts.size());
                shorts.push_back(&submit(request));
            }
            return oldest.has_ended;
        });
        EXPECT_GE(40 * answered(), 600 / 2);
        // It has a quarter of the tokens while it has a slot, and a slot for half of the time.
        EXPECT_LE(40 * answered(), (setup.slots > 5 ? 3 : 7) * (600 + kFakeBatch));
    });
}

TEST_P(Competition, ALongAnswerGivesItsSlotBackToThePromptThatItDisplaced) {
    for_seeds(1, [&](unsigned /*seed*/) {
        setup.slots = 1;
        setup.token_time = std::chrono::milliseconds(100);
        start();
        const Client& cold = submit(cold_prompt(300, 1));
        run_until([&] { return cold.prefilled > 0; });
        const Client& talker = submit({.prompt = {1, 2, 3}, .max_tokens = 700, .top_logprobs = 0});
        run_until([&] { return cold.has_ended; });
        EXPECT_FALSE(talker.answer.tokens.empty());
        EXPECT_FALSE(talker.has_ended);
    });
}

TEST_P(Competition, TenantsGetEqualSharesHoweverManyPromptsTheySend) {
    for_seeds(4, [&](unsigned /*seed*/) {
        setup.slots = 4;
        start();
        std::vector<const Client*> crowd;
        crowd.reserve(6);
        for (unsigned i = 0; i < 6; ++i)
            crowd.push_back(&submit(cold_prompt(100 + 50 * (random() % 4), 2 + i, "crowd")));
        const Client& single = submit(cold_prompt(500, 1));
        run_until([&] { return single.has_ended; });
        size_t of_crowd = 0;
        for (const Client* client : crowd) of_crowd += client->prefilled;
        EXPECT_NEAR(of_crowd, 500, 3 * kFakeBatch);
    });
}

TEST_P(Competition, DocumentsAtFiveTimesTheBudgetsLeaveAChatItsNextTurn) {
    for_seeds(2, [&](unsigned seed) {
        setup.ram_bytes = seed * 40000;
        setup.disk_bytes = 544 * 1024UZ;  // Records get 160 KiB, or 40 of the disk's blocks.
        start();
        for (unsigned i = 0; i < 50; ++i) ask(document(std::to_string(i), random_tokens(256, 100 + i)));
        Tokens chat = random_tokens(150, 1);
        for (unsigned turn = 0; turn < 3; ++turn) {
            const Client& client = submit(request_for(chat));
            run_until([&] { return client.has_ended; });
            // The last token of the answer was never computed.
            EXPECT_EQ(client.answer.summary.computed_tokens, turn == 0 ? 150 : 1 + 20);
            chat = chat + client.answer.tokens + random_tokens(20, 2 + turn);
        }
    });
}

/// The shape with 256 bytes for each token in each of its kinds of page, so that state outweighs prompts.
kv::KvSpec widened(kv::KvSpec shape) {
    for (kv::PageLayout* layout : {&shape.full, &shape.window}) {
        if (layout->page_bytes() > 0) *layout = marked_layout(32);
    }
    if (shape.opaque_bytes > 0) shape.opaque_bytes = 16384;
    return shape;
}

TEST_P(Competition, ACrowdIsAnsweredWithinTheMemoryBudget) {
    uint64_t reused = 0;
    for_seeds(6, [&](unsigned seed) {
        setup.shape = widened(GetParam());
        setup.slots = 8;
        setup.has_draft = seed % 3 == 2;
        // The longest request needs most of this, and the RAM tier would take all.
        const uint64_t longest = 640 * setup.shape.full.token_bytes() +
                                 384 * setup.shape.window.token_bytes() + 2 * setup.shape.opaque_bytes;
        setup.memory_bytes = longest * (setup.has_draft ? 2 : 1) * 8 / 7 + 96 * 1024;
        start();
        process->has_quick_disk = seed % 2 == 0;
        invariant = [&] {
            process->finish_writes();  // The write queue has a bound of its own.
            ASSERT_LE(process->page_bytes(), setup.memory_bytes);
            ASSERT_LE(process->stats.ram_bytes, setup.memory_bytes);
        };
        for (int wave = 0; wave < 3; ++wave) {
            std::vector<const Client*> open;
            for (int i = 0; i < 6; ++i) {
                Request request = request_for(random_tokens(random() % 3 * 150, random() % 4) +
                                              random_tokens(30, random() % 2));
                request.max_tokens = random() % 4 == 0 ? 170 : 5;
                open.push_back(&submit(request));
                step();
                if (random() % 8 == 0) open[random() % open.size()]->channel->cancel();
            }
            run_until([&] { return process->stats.active + process->stats.waiting == 0; });
        }
        reused += process->stats.reused_tokens[std::to_underlying(CacheTier::ram)];
    });
    EXPECT_GT(reused, 0);
}

TEST_P(Competition, WhenTheSystemRefusesMemoryIdleStateGoesAndRequestsWait) {
    for_seeds(2, [&](unsigned /*seed*/) {
        start();
        for (unsigned i = 0; i < 4; ++i) ask(cold_prompt(300, 10 + i));
        ASSERT_GT(process->stats.ram_bytes, 0);
        process->engine.before_decode = [&] {
            if (process->stats.ram_bytes > 0 && process->stats.preemptions == 0) throw std::bad_alloc();
            if (process->engine.open_sequences() > 1) throw std::bad_alloc();
        };
        for (unsigned i = 0; i < 3; ++i) submit(cold_prompt(300, 20 + i));
        finish();
        EXPECT_GT(process->stats.preemptions, 0);

        process->engine.before_decode = [] { throw std::bad_alloc(); };
        const Client& hopeless = submit(cold_prompt(300, 30));
        run_until([&] { return hopeless.has_ended; });
        EXPECT_EQ(hopeless.answer.error, out_of_memory().what());
        EXPECT_EQ(process->stats.ram_bytes, 0);
        hopeless.channel->cancel();
    });
}

INSTANTIATE_TEST_SUITE_P(, Competition, every_shape());

}  // namespace
}  // namespace reprise::scheduler
