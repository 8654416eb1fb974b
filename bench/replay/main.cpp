// Replays a request trace through the cache's policy, and prints hit rates: alone, on many servers, or with
// documents mixed in.

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <print>
#include <stdexcept>
#include <string>
#include <string_view>

#include "fleet.h"
#include "shelf.h"

namespace reprise::replay {
namespace {

// The projection is for Llama 3.1 8B with an F16 cache.
constexpr double kBlockGib = kBlockTokens * 128.0 / (1U << 20U);
constexpr size_t kLocalBlocks = 1000;
constexpr size_t kSharedBlocks = 50'000;

std::vector<Request> read_trace(const std::string& path) {
    std::ifstream file(path);
    std::vector<Request> trace;
    for (std::string line; std::getline(file, line);) {
        if (line.find_first_not_of(" \r") == std::string::npos) continue;
        const auto json = nlohmann::json::parse(line);
        trace.push_back({.arrival_s = json.at("timestamp").get<double>() / 1000,
                         .input_tokens = json.at("input_length").get<size_t>(),
                         .output_tokens = json.at("output_length").get<size_t>(),
                         .blocks = json.at("hash_ids").get<Tokens>()});
        if (trace.back().blocks.empty()) trace.pop_back();
    }
    if (trace.empty()) throw std::runtime_error(path + " cannot be read, or has no requests");
    return trace;
}

void print_hit_rates(std::span<const Request> trace) {
    std::println("| Capacity in blocks | Share found |\n| --- | --- |");
    for (const size_t capacity : {1000UZ, 10'000UZ, 50'000UZ, kUnlimited}) {
        std::println("| {} | {:.3f} |", capacity == kUnlimited ? "unlimited" : std::to_string(capacity),
                     simulate(trace, Fleet{.local_blocks = capacity}).hit_rate());
    }
}

void print_projection(std::span<const Request> trace) {
    const double seconds = std::max(1.0, trace.back().arrival_s - trace.front().arrival_s);
    const auto gib = [](size_t blocks) { return static_cast<double>(blocks) * kBlockGib; };
    std::println(
        "\n| Servers | Found, in turns | Found, sticky | Found, shared tier | On the servers, GiB | Shared, "
        "GiB "
        "| Uploads, GiB/s | Fetches in turns, GiB/s | Fetches sticky, GiB/s |\n"
        "| --- | --- | --- | --- | --- | --- | --- | --- | --- |");
    for (const size_t servers : {1, 3, 10, 30, 100, 300, 1000}) {
        const auto run = [&](bool is_sticky, size_t shared_blocks) {
            return simulate(trace, Fleet{servers, is_sticky, kLocalBlocks, shared_blocks});
        };
        const Totals shared = run(true, kSharedBlocks);
        std::println("| {} | {:.3f} | {:.3f} | {:.3f} | {:.0f} | {:.0f} | {:.2f} | {:.2f} | {:.2f} |",
                     servers, run(false, 0).hit_rate(), run(true, 0).hit_rate(), shared.hit_rate(),
                     gib(shared.held_locally), gib(shared.held_shared), gib(shared.uploaded) / seconds,
                     gib(run(false, kSharedBlocks).fetched) / seconds, gib(shared.fetched) / seconds);
    }
}

void print_shelves(std::span<const Request> trace) {
    std::println(
        "\n| Capacity in blocks | Shelf, in capacities | Conversations | Questions | Conversations, plain "
        "LRU | Questions, plain LRU |\n"
        "| --- | --- | --- | --- | --- | --- |");
    for (const size_t capacity : {1000UZ, 10'000UZ}) {
        for (const size_t tenths : {4UZ, 50UZ}) {
            const size_t blocks = capacity * tenths / 10;
            const ShelfTotals stored = simulate(trace, Shelf{.capacity = capacity, .blocks = blocks});
            const ShelfTotals plain =
                simulate(trace, Shelf{.capacity = capacity, .blocks = blocks, .is_stored = false});
            std::println("| {} | {} | {:.3f} | {:.3f} | {:.3f} | {:.3f} |", capacity,
                         static_cast<double>(tenths) / 10, stored.conversations.hit_rate(),
                         stored.questions.hit_rate(), plain.conversations.hit_rate(),
                         plain.questions.hit_rate());
        }
    }
}

}  // namespace
}  // namespace reprise::replay

int main(int count, char** arguments) try {
    const std::string_view mode = count == 3 ? arguments[2] : "";
    if (count != 2 && mode != "--fleet" && mode != "--documents") {
        std::cerr << "Usage: replay TRACE.jsonl [--fleet | --documents]\n";
        return 2;
    }
    const auto trace = reprise::replay::read_trace(arguments[1]);
    reprise::replay::print_hit_rates(trace);
    if (mode == "--fleet") reprise::replay::print_projection(trace);
    if (mode == "--documents") reprise::replay::print_shelves(trace);
    return 0;
} catch (const std::exception& failure) {
    std::cerr << "error: " << failure.what() << '\n';
    return 1;
}
