// Usage: kernel_bench THREADS [FILTER]
// Prints a line for each case whose name contains FILTER: the name, what bounds it (`bytes` from memory,
// `f32` or `int8` operations), and how many of those it does in a second. Fields are separated by tabs.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <format>
#include <optional>
#include <print>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/machine.h"
#include "base/os/mapped_memory.h"
#include "base/thread_pool.h"
#include "executor/weight_type.h"
#include "kernels/attention.h"
#include "kernels/matmul.h"
#include "kernels/recurrent.h"
#include "peaks.h"

namespace reprise::bench {
namespace {

using kernels::kPanelRows;

constexpr size_t kMemoryBytes = 1024 * kMiB;  // Far more than the caches hold.
constexpr size_t kPieceBytes = 8 * kMiB;

class Bench {
public:
    Bench(size_t threads, std::string_view filter) : threads_(threads), filter_(filter) {
        // In every type, these bytes spell scales and numbers that are neither denormal nor infinite.
        std::ranges::fill(memory_.bytes(), std::byte{0x3C});
    }

    /// `work(memory)` returns how much it did. Its memory is the piece that was read longest ago.
    /// The best round counts, since other programs can only slow one down.
    template <class Work>
    void time(const std::string& name, std::string_view bound, const Work& work) {
        using Clock = std::chrono::steady_clock;
        if (!name.contains(filter_)) return;
        std::vector<double> rates;
        std::vector<double> done(threads_.size());
        for (const auto end = Clock::now() + std::chrono::milliseconds(200); Clock::now() < end;) {
            const auto start = Clock::now();
            threads_.run(done.size(), [&](size_t task, size_t /*thread*/) {
                done[task] =
                    work(memory_.bytes().subspan((pieces_ + task) * kPieceBytes % kMemoryBytes, kPieceBytes));
            });
            const std::chrono::duration<double> taken = Clock::now() - start;
            rates.push_back(std::ranges::fold_left(done, 0.0, std::plus()) / taken.count());
            pieces_ += done.size();
        }
        std::println("{}\t{}\t{:.4g}", name, bound, std::ranges::max(rates));
    }

private:
    ThreadPool threads_;
    std::string_view filter_;
    MappedMemory memory_{kMemoryBytes};
    size_t pieces_ = 0;
};

void time_peaks(Bench& bench) {
    bench.time("peak", "bytes", read_bytes);
    bench.time("peak", "f32", [](auto /*memory*/) { return multiply_floats(); });
    bench.time("peak", "int8", [](auto /*memory*/) { return multiply_bytes(); });
}

void time_product(Bench& bench, ggml_type stored, size_t tokens) {
    constexpr size_t kColumns = 2048;
    if (ggml_type_name(stored) == nullptr) return;
    const std::optional<kernels::WeightType> type = executor::tuned_weight_type(stored);
    if (!type) return;
    kernels::Operand operand{.type = *type, .columns = kColumns, .tokens = tokens};
    std::vector<std::byte> activations(operand.bytes());
    operand.data = activations.data();
    for (size_t token = 0; token < tokens; ++token)
        kernels::fill_operand(operand, token, std::vector(kColumns, 1.0F));

    const size_t panel_bytes = kernels::panel_bytes(operand.type, kColumns);
    const std::string title = std::format("{} x {}", ggml_type_name(stored), tokens);
    if (tokens == 1) {
        const size_t streams = kernels::matmul_streams();
        const size_t steps = kPieceBytes / panel_bytes / streams;
        bench.time(title, "bytes", [&](std::span<std::byte> memory) {
            std::vector<float> out(streams * kPanelRows);
            for (size_t step = 0; step < steps; ++step)
                kernels::multiply_panels({&memory[step * panel_bytes], steps * panel_bytes, streams}, operand,
                                         0, out);
            return static_cast<double>(steps * streams * panel_bytes);
        });
        return;
    }
    bench.time(title, kernels::block_layout(operand.type).columns > 1 ? "int8" : "f32",
               [&](std::span<std::byte> memory) {
                   constexpr size_t kPanels = 8;
                   std::vector<float> out(tokens * kPanelRows);
                   for (size_t panel = 0; panel < kPanels; ++panel)
                       kernels::multiply_panel(&memory[panel * panel_bytes], operand, 0, out);
                   return static_cast<double>(2 * kPanels * out.size() * kColumns);
               });
}

/// `group` query heads share a KV head.
void time_attention(Bench& bench, size_t head_size, size_t group, size_t rows) {
    const bool is_bound_by_memory = rows == 1;
    const size_t count = std::min<size_t>(group * rows, 96);  // The executor's largest tile.
    const kernels::BlockForm key{.side = kernels::BlockForm::Side::key, .size = head_size};
    const kernels::BlockForm value{.side = kernels::BlockForm::Side::value, .size = head_size};
    const size_t tokens = is_bound_by_memory ? 8192 : 2048;
    const std::vector<kernels::Query> queries(count, {.last = tokens - 1});
    const std::vector vectors(count * head_size, 0.1F);
    bench.time(std::format("attention, {} heads of {} x {}", group, head_size, rows),
               is_bound_by_memory ? "bytes" : "f32", [&](std::span<std::byte> memory) {
                   std::vector<std::byte*> pages(tokens / kernels::kPageTokens);
                   for (size_t page = 0; page < pages.size(); ++page)
                       pages[page] = &memory[page * (kPieceBytes / pages.size())];
                   const kernels::Head head{
                       .key = key, .value = value, .value_offset = key.bytes(), .pages = pages};
                   std::vector<float> scratch(kernels::attention_scratch_size(head, count));
                   std::vector<float> partials(count * kernels::partial_size(value));
                   std::vector<float> totals(partials.size());
                   for (size_t chunk = 0; chunk < tokens / kernels::kChunkTokens; ++chunk) {
                       kernels::attend_chunk(head, chunk, queries, vectors, scratch, partials);
                       kernels::merge_partials(value, partials, totals);
                   }
                   return static_cast<double>(4 * tokens * head_size * (is_bound_by_memory ? 1 : count));
               });
}

void time_delta_rule(Bench& bench, size_t tokens) {
    constexpr size_t kSize = 128;
    constexpr size_t kRows = 32;  // Of a state, as the executor cuts it.
    const std::vector vector(kSize, 0.08F);
    const std::vector decay{-0.1F};
    const kernels::DeltaInput input{.query = vector,
                                    .key = vector,
                                    .value = std::span(vector).first(kRows),
                                    .decay = decay,
                                    .rate = 0.5F};
    bench.time(std::format("delta rule x {}", tokens), "f32", [&](auto /*memory*/) {
        std::vector<float> states(64 * kRows * kSize);
        std::vector<float> out(kRows);
        for (size_t first = 0; first < states.size(); first += kRows * kSize) {
            for (size_t token = 0; token < tokens; ++token)
                kernels::delta_rule(input, std::span(states).subspan(first, kRows * kSize), out);
        }
        return static_cast<double>(7 * tokens * states.size());
    });
}

void run(size_t threads, std::string_view filter) {
    Bench bench(threads, filter);
    time_peaks(bench);
    constexpr std::array<size_t, 3> kTokens{1, 16, 120};
    for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
        for (const size_t tokens : kTokens) time_product(bench, static_cast<ggml_type>(type), tokens);
    }
    for (const size_t tokens : kTokens) time_attention(bench, 64, 3, tokens);
    for (const size_t tokens : kTokens) time_attention(bench, 128, 4, tokens);
    for (const size_t tokens : kTokens) time_delta_rule(bench, tokens);
}

}  // namespace
}  // namespace reprise::bench

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    reprise::bench::run(std::stoul(arguments.at(0)), arguments.size() > 1 ? arguments[1] : "");
} catch (const std::exception&) {
    std::fputs("Usage: kernel_bench THREADS [FILTER]\n", stderr);
    return EXIT_FAILURE;
}
