#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "app/answers/retrieval.h"
#include "app/request_log.h"
#include "chat/conversation.h"
#include "scheduler/request.h"

namespace reprise::app {

/// What was put before a conversation so that the model can answer it, and how that was chosen.
struct Grounding {
    enum class Method : uint8_t {
        none,      ///< Nothing matched.
        document,  ///< One document or section stood out, and is in the prompt whole.
        composed,  ///< Several did. The best is in the prompt, and the others were asked on the side.
        passages,  ///< The best would take too long to prefill, or has no room.
    };

    struct Reading {
        Excerpt excerpt;
        bool is_passage = false;  ///< And not a whole document or section.
    };

    /// The tokens of the side questions.
    struct Usage {
        size_t prompt = 0;
        size_t cached = 0;
        size_t generated = 0;
    };

    Method method = Method::none;
    std::vector<Reading> readings;  ///< Best first.
    Usage usage;

    /// The source of each text that was added to the conversation, by that text's digest.
    std::map<Key, SourceRef> origins;

    /// Marks the state of those texts in `request`, so that it is removed with their documents.
    void stamp(scheduler::Request& request) const;
};

/// What grounding needs of the client's request.
struct GroundingContext {
    const LoadedModel& model;
    documents::DocumentStore& store;
    RequestLog& request_log;
    const std::string& tenant;
    const std::string& route;
    const scheduler::Request& settings;  ///< It has no prompt.
    size_t conversation_tokens = 0;
    std::function<bool()> still_wanted;
};

/// Searches `scope` for the conversation's last question, and adds what bears on it to the conversation's
/// documents. It may generate, and throws if the request is no longer wanted. Throws ContextOverflow if the
/// conversation leaves no room for a passage.
Grounding ground(chat::Conversation& conversation, const SearchScope& scope, const GroundingContext& context);

/// The texts of the user's messages, latest first, without any documents or images.
std::vector<std::string> questions_of(const chat::Conversation& conversation);

}  // namespace reprise::app
