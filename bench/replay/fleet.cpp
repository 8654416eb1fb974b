#include "fleet.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "tier.h"

namespace reprise::replay {
namespace {

// How long a request keeps a server busy, and the bound of deploy/haproxy.cfg.
constexpr double kSecondsPerInputToken = 0.0001;
constexpr double kSecondsPerOutputToken = 0.03;
constexpr double kLoadBound = 1.5;

class Balancer {
public:
    explicit Balancer(const Fleet& fleet) : is_sticky_(fleet.is_sticky), loads_(fleet.servers) {}

    size_t choose(const Request& request) {
        if (!is_sticky_) return next_server_++ % loads_.size();
        for (; !ends_.empty() && ends_.begin()->first <= request.arrival_s; ends_.erase(ends_.begin()))
            --loads_[ends_.begin()->second];
        // The traces have no conversation ids. The first block is often a system prompt, so the second is the
        // key.
        const auto key =
            static_cast<uint64_t>(request.blocks[std::min<size_t>(1, request.blocks.size() - 1)]);
        const double bound = std::ceil(kLoadBound * static_cast<double>(ends_.size() + 1) /
                                       static_cast<double>(loads_.size()));
        size_t server = ((key * 0x9E3779B97F4A7C15U) >> 32U) % loads_.size();
        while (loads_[server] >= bound) server = (server + 1) % loads_.size();
        ++loads_[server];
        ends_.emplace(request.arrival_s + static_cast<double>(request.input_tokens) * kSecondsPerInputToken +
                          static_cast<double>(request.output_tokens) * kSecondsPerOutputToken,
                      server);
        return server;
    }

private:
    bool is_sticky_;
    std::vector<int> loads_;
    std::multimap<double, size_t> ends_;  ///< The end times of running requests, and their servers.
    size_t next_server_ = 0;
};

}  // namespace

Totals simulate(std::span<const Request> trace, const Fleet& fleet) {
    std::deque<Tier> servers;
    while (servers.size() < fleet.servers) servers.emplace_back(fleet.local_blocks);
    Tier shared(fleet.shared_blocks);
    Balancer balancer(fleet);
    Totals totals;
    for (const Request& request : trace) {
        const kv::Snapshot prompt = snapshot_of(request.blocks);
        Tier& server = servers[balancer.choose(request)];
        const size_t local_hit = server.find(prompt);
        const size_t shared_hit = shared.find(prompt);
        totals.requested += request.blocks.size();
        totals.found += std::max(local_hit, shared_hit);
        totals.fetched += std::max(local_hit, shared_hit) - local_hit;
        server.insert(prompt);
        if (fleet.shared_blocks == 0) continue;
        totals.uploaded += request.blocks.size() - shared_hit;
        shared.insert(prompt);
    }
    for (const Tier& server : servers) totals.held_locally += server.blocks();
    totals.held_shared = shared.blocks();
    return totals;
}

}  // namespace reprise::replay
