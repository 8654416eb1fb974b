#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/format.h"
#include "chat/tools/parser.h"
#include "sampling/stop_strings.h"

namespace reprise::chat {

/// Everything that is needed to parse the answers to a conversation.
struct ReplyOptions {
    tools::Format format = tools::Format::generic();
    tools::TurnOptions turn_options;
    /// The number of calls in the conversation. Some templates number their calls.
    size_t earlier_calls = 0;
    /// The turn ends before the first of these in its content. In reasoning and in calls they are plain text.
    std::vector<std::string> stop;
};

/// An assistant's turn as a list of blocks, which grows as the text is generated.
class ParsedReply {
public:
    enum class Kind : uint8_t { reasoning, text, call };

    struct Block {
        Kind kind = Kind::text;
        std::string text;  ///< For a call, its arguments as JSON.
        std::string name;  ///< Only for a call.
        std::string id;    ///< Only for a call, and then never empty.
    };

    /// A block opens, grows any number of times, and closes before the next opens.
    struct Change {
        enum class Step : uint8_t { opened, grew, closed };

        Step step = Step::grew;
        size_t block = 0;
        std::string text;  ///< The appended text.
    };

    explicit ParsedReply(const ReplyOptions& form);

    /// Parses a complete reply.
    static ParsedReply of(const ReplyOptions& form, std::string_view text);

    std::vector<Change> read(std::string_view text);

    /// Call it once, after the last read().
    std::vector<Change> finish();

    [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }

    /// The texts of all blocks of a kind, joined.
    [[nodiscard]] std::string text_of(Kind kind) const;

    /// The number of calls before a block.
    [[nodiscard]] size_t calls_before(size_t block) const;

    [[nodiscard]] bool has_calls() const { return calls_before(blocks_.size()) > 0; }

    /// Whether the last call's arguments are still an incomplete JSON object.
    [[nodiscard]] bool is_in_call() const { return !stop() && parser_.is_in_call(); }

    /// The stop string that has ended the turn. Any further text is ignored.
    [[nodiscard]] const std::optional<std::string>& stop() const { return content_.stop(); }

private:
    /// Holds back the content that may be the start of a stop string, and drops all that follows one.
    std::vector<tools::Delta> until_stop(std::vector<tools::Delta> deltas, bool is_last);
    std::vector<Change> apply(std::vector<tools::Delta> deltas);

    tools::Format format_;
    size_t earlier_calls_;
    tools::Parser parser_;
    sampling::StopStringFilter content_;
    std::vector<Block> blocks_;
};

}  // namespace reprise::chat
