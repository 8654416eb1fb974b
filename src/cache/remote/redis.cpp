#include "cache/remote/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <optional>
#include <ranges>
#include <utility>

#include "base/http_client.h"
#include "base/os/machine.h"
#include "cache/remote/redis_connection.h"

namespace reprise::remote {
namespace {

using Handlers = RedisConnection::Handlers;

constexpr std::string_view kTtlSeconds = "604800";  // A week from the last use.
constexpr uint64_t kMaxValueBytes = 512 * kMiB;     // The server's default proto-max-bulk-len.

// A download uses several connections. The server buffers every reply that is asked for, so each connection
// limits the bytes that it has in flight.
constexpr size_t kMaxConnections = 4;
constexpr uint64_t kBytesInFlight = 4 * kMiB;

std::string key_of(std::string_view name) {
    return fmt::format("reprise:{}", name);
}

std::string folder_key_of(std::string_view name) {
    return key_of(name.substr(0, name.rfind('/')));
}

std::string_view entry_of(std::string_view name) {
    return name.substr(name.rfind('/') + 1);
}

std::string_view text_of(const redisReply& reply) {
    return reply.str == nullptr ? std::string_view() : std::string_view(reply.str, reply.len);
}

std::span<redisReply* const> elements_of(const redisReply& reply) {
    return {reply.element, reply.elements};
}

/// Whether another program has overwritten one of our keys. The key then counts as absent, and the next put()
/// repairs it.
bool is_wrong_type(const redisReply& reply) {
    return reply.type == REDIS_REPLY_ERROR && text_of(reply).starts_with("WRONGTYPE");
}

void check(const redisReply& reply) {
    for (const redisReply* element : elements_of(reply)) check(*element);
    if (reply.type != REDIS_REPLY_ERROR || is_wrong_type(reply)) return;
    const std::string_view text = text_of(reply);
    const std::string_view code = text.substr(0, text.find(' '));
    if (code == "MOVED" || code == "ASK" || code == "CROSSSLOT" || code == "CLUSTERDOWN")
        throw RemoteError(RemoteError::Cause::outage,
                          "it is a cluster, which Reprise cannot use: name a single primary");
    // READONLY means that a failover has made this server a replica.
    const bool is_outage = code == "NOAUTH" || code == "LOADING" || code == "BUSY" || code == "MASTERDOWN" ||
                           code == "DENIED" || code == "READONLY";
    throw RemoteError(is_outage ? RemoteError::Cause::outage : RemoteError::Cause::rejected,
                      fmt::format("it answers {:?}", text.substr(0, 100)));
}

class Redis final : public Bucket {
public:
    explicit Redis(RedisAddress address) : address_(std::move(address)) {}

    [[nodiscard]] std::string address() const override {
        return fmt::format("redis://{}:{}/{}", address_.host, address_.port,
                           address_.database.empty() ? "0" : address_.database);
    }

    [[nodiscard]] size_t max_batch_size() const override { return 4096; }

    void put(std::span<const BucketObject> uploads, Retention retention, const Timeout& timeout) override {
        Pipeline pipeline;
        std::vector<std::string> folders;
        for (const auto& [name, bytes] : uploads) {
            if (bytes.size() > kMaxValueBytes)
                throw RemoteError(RemoteError::Cause::rejected,
                                  "a record is larger than the 512 MiB that it takes");
            const std::string_view value(reinterpret_cast<const char*>(bytes.data()), bytes.size());
            const std::string& folder = folders.emplace_back(folder_key_of(name));
            pipeline.add({"MULTI"});
            retention == Retention::cached ? pipeline.add({"SET", key_of(name), value, "EX", kTtlSeconds})
                                           : pipeline.add({"SET", key_of(name), value});
            pipeline.add({"ZADD", folder, "0", entry_of(name)});
            if (retention == Retention::cached) pipeline.add({"EXPIRE", folder, kTtlSeconds});
            pipeline.add({"EXEC"});
        }
        Pipeline repairs;
        run(pipeline, timeout, [&](size_t command, const redisReply& reply) {
            if (reply.elements > 1 && is_wrong_type(*elements_of(reply)[1]))
                repairs.add({"UNLINK", folders[command * folders.size() / pipeline.size()]});
        });
        if (repairs.size() > 0) {
            run(repairs, timeout);
            run(pipeline, timeout);
        }
        if (retention == Retention::cached) prune(folders, timeout);
    }

    void get(std::span<const std::string> names, uint64_t expected_bytes, const Sink& sink,
             const Timeout& timeout) override {
        if (names.empty()) return;
        const size_t connections =
            std::clamp<size_t>(expected_bytes / kBytesInFlight, 1, std::min(kMaxConnections, names.size()));
        const size_t window = std::max<size_t>(2, kBytesInFlight / (1 + expected_bytes / names.size()));
        const auto fetch = [&](size_t connection) {
            Pipeline pipeline;
            for (size_t i = connection; i < names.size(); i += connections)
                pipeline.add({"GET", key_of(names[i])});
            exchange(pipeline,
                     {.on_reply = [](size_t /*command*/, const redisReply& reply) { check(reply); },
                      .on_string =
                          [&](size_t command, std::span<const std::byte> bytes) {
                              sink(connection + command * connections, bytes);
                          },
                      .window = window},
                     timeout);
        };
        std::vector<std::future<void>> others;
        for (size_t connection = 1; connection < connections; ++connection)
            others.push_back(std::async(std::launch::async, fetch, connection));
        fetch(0);
        for (std::future<void>& other : others) other.get();
    }

    std::vector<bool> has(std::span<const std::string> names, Retention retention,
                          const Timeout& timeout) override {
        // An object that is missing from its folder's set cannot be listed, so it counts as absent and is
        // uploaded again.
        Pipeline pipeline;
        for (const std::string& name : names) {
            retention == Retention::cached ? pipeline.add({"EXPIRE", key_of(name), kTtlSeconds})
                                           : pipeline.add({"EXISTS", key_of(name)});
            pipeline.add({"ZSCORE", folder_key_of(name), entry_of(name)});
        }
        for (const std::string& name : names) {
            if (retention == Retention::cached) pipeline.add({"EXPIRE", folder_key_of(name), kTtlSeconds});
        }
        std::vector<bool> present(names.size(), true);
        run(pipeline, timeout, [&](size_t command, const redisReply& reply) {
            const bool is_there = command % 2 == 0 ? reply.integer == 1 : reply.type == REDIS_REPLY_STRING;
            if (command / 2 < present.size() && !is_there) present[command / 2] = false;
        });
        return present;
    }

    std::vector<std::vector<std::string>> list(std::span<const BucketListing> listings,
                                               const Timeout& timeout) override {
        Pipeline pipeline;
        for (const auto& [folder, prefix, max_entries] : listings) {
            // Every character of an entry sorts before the tilde, and a negative count means no limit.
            pipeline.add({"ZRANGE", key_of(folder), "[" + prefix, "(" + prefix + "~", "BYLEX", "LIMIT", "0",
                          std::to_string(static_cast<int64_t>(max_entries))});
        }
        std::vector<std::vector<std::string>> entries(listings.size());
        run(pipeline, timeout, [&](size_t command, const redisReply& reply) {
            for (const redisReply* entry : elements_of(reply)) entries[command].emplace_back(text_of(*entry));
        });
        return entries;
    }

    void remove(std::span<const std::string> names, const Timeout& timeout) override {
        Pipeline pipeline;
        for (const std::string& name : names) {
            pipeline.add({"UNLINK", key_of(name)});
            pipeline.add({"ZREM", folder_key_of(name), entry_of(name)});
        }
        run(pipeline, timeout);
    }

    std::string check_config(const Timeout& timeout) override {
        Pipeline pipeline;
        pipeline.add({"PING"});
        pipeline.add({"INFO", "memory"});  // Hosted services may forbid it.
        bool evicts_all = false;
        const auto read = [&](size_t command, const redisReply& reply) {
            if (command == 0) check(reply);
            evicts_all = text_of(reply).contains("maxmemory_policy:allkeys");
        };
        exchange(pipeline, {.on_reply = read}, timeout);
        return evicts_all ? "it may evict documents: set its maxmemory-policy to volatile-lru" : "";
    }

private:
    /// When the server evicts an object, its entry stays in the folder's set. Checking two random entries for
    /// each one that is added keeps a busy folder within twice its true size.
    void prune(std::span<const std::string> folders, const Timeout& timeout) {
        Pipeline sampling;
        for (const std::string& folder : folders) sampling.add({"ZRANDMEMBER", folder, "2"});
        std::vector<std::pair<std::string, std::string>> samples;
        Pipeline probing;
        run(sampling, timeout, [&](size_t command, const redisReply& reply) {
            if (reply.elements < 2) return;
            for (const redisReply* entry : elements_of(reply)) {
                samples.emplace_back(folders[command], text_of(*entry));
                probing.add({"EXISTS", fmt::format("{}/{}", folders[command], text_of(*entry))});
            }
        });
        Pipeline removal;
        run(probing, timeout, [&](size_t command, const redisReply& reply) {
            if (reply.integer == 0) removal.add({"ZREM", samples[command].first, samples[command].second});
        });
        run(removal, timeout);
    }

    /// Throws at the first reply that is an error.
    void run(const Pipeline& pipeline, const Timeout& timeout,
             const std::function<void(size_t, const redisReply&)>& on_reply = {}) {
        const auto checked = [&](size_t command, const redisReply& reply) {
            check(reply);
            if (on_reply) on_reply(command, reply);
        };
        exchange(pipeline, {.on_reply = checked}, timeout);
    }

    void exchange(const Pipeline& pipeline, const Handlers& handlers, const Timeout& timeout) {
        while (pipeline.size() > 0) {
            std::unique_ptr<RedisConnection> connection = idle_.acquire();
            const bool is_reused = connection != nullptr;
            if (!is_reused) connection = std::make_unique<RedisConnection>(address_, timeout);
            try {
                connection->exchange(pipeline, handlers, timeout);
                idle_.release(std::move(connection));
                return;
            } catch (const RemoteError&) {
                if (!is_reused || !connection->was_stale()) throw;
            }
        }
    }

    RedisAddress address_;
    ConnectionPool<RedisConnection> idle_;
};

RedisAddress parse_address(const std::string& text) {
    const std::optional<Url> url = Url::parse(text, Url::Scheme::any);
    if (!url || url->path.find_first_not_of("0123456789", 1) != std::string::npos || !url->query.empty() ||
        !url->fragment.empty()) {
        throw Error(ErrorKind::invalid,
                    "must have the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any special "
                    "character in the password written as %XX");
    }
    RedisAddress address{.host = url->host,
                         .port = url->port.empty() ? "6379" : url->port,
                         .uses_tls = text.starts_with("rediss:"),
                         .ca_file = CaCertificates::from_environment().file,
                         .user = url->user,
                         .password = url->password,
                         .database = url->path.empty() ? "" : url->path.substr(1)};
    // As for valkey-cli, a lone word before the host is the password.
    if (address.password.empty()) address.password = std::exchange(address.user, {});
    return address;
}

}  // namespace

std::unique_ptr<Bucket> open_redis(const std::string& url) {
    return std::make_unique<Redis>(parse_address(url));
}

}  // namespace reprise::remote
