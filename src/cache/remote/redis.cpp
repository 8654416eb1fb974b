#include "cache/remote/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <future>
#include <mutex>
#include <ranges>
#include <utility>

#include "base/os/machine.h"
#include "base/os/mapped_memory.h"
#include "cache/remote/names.h"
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

/// A full server refuses SET and ZADD, but lets a script go on once it has written anything, as DEL does.
constexpr std::string_view kUrgentPut = R"(
    redis.call('DEL', KEYS[1])
    redis.call('SET', KEYS[1], ARGV[1])
    redis.call('ZADD', KEYS[2], 0, ARGV[2]))";

class OutOfMemory : public RemoteError {
public:
    OutOfMemory()
        : RemoteError(Cause::rejected, "it is full, with no state left to evict: raise its maxmemory") {}
};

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

std::string_view value_of(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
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
    // Memory may also run out between a transaction's last command and its EXEC.
    if (code == "OOM" || (code == "EXECABORT" && text.contains("OOM"))) throw OutOfMemory();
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
        uint64_t room = kMiB;
        for (const BucketObject& upload : uploads) room += upload.bytes.size();
        for (bool has_records = true;; room *= 2) {
            try {
                write(uploads, retention, timeout);
                return;
            } catch (const OutOfMemory&) {
                if (retention == Retention::urgent) break;
                if (!has_records) throw;
            }
            has_records = evict(room, timeout);
        }
        Pipeline forced;
        for (const auto& [name, bytes] : uploads)
            forced.add({"EVAL", kUrgentPut, "2", key_of(name), folder_key_of(name), value_of(bytes),
                        entry_of(name)});
        run(forced, timeout);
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
    struct Record {
        std::string name;
        int64_t ms_to_live = 0;  ///< Each use renews it.
        int64_t bytes = 0;
    };

    void write(std::span<const BucketObject> uploads, Retention retention, const Timeout& timeout) {
        Pipeline pipeline;
        std::vector<std::string> folders;
        for (const auto& [name, bytes] : uploads) {
            if (bytes.size() > kMaxValueBytes)
                throw RemoteError(RemoteError::Cause::rejected,
                                  "a record is larger than the 512 MiB that it takes");
            const std::string_view value = value_of(bytes);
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

    /// Does for a server under `noeviction` what `volatile-lru` would: removes the least recently used
    /// quarter of each sample of records, until `bytes` are free. False if the records ran out first.
    bool evict(uint64_t bytes, const Timeout& timeout) {
        const std::scoped_lock lock(evicting_);
        for (uint64_t freed = 0; freed < bytes;) {
            std::vector<Record> records = sample_records(timeout);
            if (records.empty()) return false;
            std::ranges::sort(records, {}, &Record::ms_to_live);
            std::vector<std::string> names;
            for (Record& record : records | std::views::take(divide_up(records.size(), 4UZ))) {
                if (freed >= bytes) break;
                freed += static_cast<uint64_t>(record.bytes);
                names.push_back(std::move(record.name));
            }
            remove(names, timeout);
        }
        return true;
    }

    /// The next records that a scan of the database finds. Empty only if a whole pass has found none.
    std::vector<Record> sample_records(const Timeout& timeout) {
        std::vector<Record> records;
        for (bool is_whole_pass = false; records.empty() && !(is_whole_pass && cursor_ == "0");) {
            is_whole_pass |= cursor_ == "0";
            Pipeline scan;
            scan.add({"SCAN", cursor_, "MATCH", key_of(kRecordGlob), "COUNT", "1000"});
            run(scan, timeout, [&](size_t /*command*/, const redisReply& reply) {
                if (reply.elements != 2) throw OutOfMemory();
                cursor_ = text_of(*elements_of(reply)[0]);
                for (const redisReply* key : elements_of(*elements_of(reply)[1]))
                    records.push_back({.name = std::string(text_of(*key).substr(key_of("").size()))});
            });
        }
        Pipeline measures;
        for (const Record& record : records) {
            measures.add({"PTTL", key_of(record.name)});
            measures.add({"STRLEN", key_of(record.name)});
        }
        run(measures, timeout, [&](size_t command, const redisReply& reply) {
            Record& record = records[command / 2];
            (command % 2 == 0 ? record.ms_to_live : record.bytes) = reply.integer;
        });
        return records;
    }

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

    std::mutex evicting_;
    std::string cursor_ = "0";  ///< Where the scan for records goes on. `evicting_` guards it.
};

}  // namespace

std::unique_ptr<Bucket> open_redis(const std::string& url) {
    return std::make_unique<Redis>(RedisAddress::parse(url));
}

}  // namespace reprise::remote
