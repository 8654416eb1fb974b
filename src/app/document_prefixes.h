#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "scheduler/request.h"
#include "server/request_context.h"

namespace reprise::server {

/// How much of a document the cache has.
struct CacheStatus {
    size_t tokens = 0;
    size_t cached_tokens = 0;
    bool is_in_ram = false;  ///< All but its last tokens, which a question may change. So too for the disk.
    bool is_on_disk = false;

    [[nodiscard]] bool is_cached() const { return is_in_ram || is_on_disk; }
};

/// Tells a request which version of a stored document it has, so that it keeps no state of a text that has
/// gone meanwhile.
void stamp_version(scheduler::Request::Document& document, const documents::DocumentInfo& entry);

/// The starts that all prompts about a stored document share. Any thread may call.
class DocumentPrefixes {
public:
    /// A request that only reads the document. It lacks the version. Throws if not even an empty question
    /// about it would fit.
    static scheduler::Request reading(const Backend& backend, const std::string& tenant,
                                      const chat::PromptDocument& document, const std::string& use);

    /// The same for a stored document, with its version.
    static scheduler::Request reading(const Backend& backend, const std::string& tenant,
                                      const documents::Document& document, const std::string& use);

    /// Changes whenever the prefixes do, as when the template prints the date.
    static std::string edition(const Backend& backend);

    /// One for each entry. Tokens are remembered, so that a list does not tokenize every document each time.
    std::vector<CacheStatus> cache_statuses(const Backend& backend, const std::string& tenant,
                                            std::span<const documents::DocumentInfo> entries);

    /// Saves `cache_statuses` from tokenizing a document that `reading` just has, in that edition.
    std::shared_ptr<const Tokens> remember(const documents::DocumentInfo& entry, const std::string& edition,
                                           TokenSpan prefix);

private:
    std::shared_ptr<const Tokens> tokens_of(const Backend& backend, const std::string& tenant,
                                            const documents::DocumentInfo& entry, const std::string& edition);

    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<const Tokens>> known_;
    size_t known_tokens_ = 0;
};

}  // namespace reprise::server
