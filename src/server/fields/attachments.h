#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/loaded_model.h"
#include "chat/conversation.h"
#include "server/fields/image_reader.h"
#include "server/fields/source_fields.h"
#include "server/fields/stored_texts.h"
#include "server/http/json.h"

namespace reprise::server {

/// The `type` of a part of a message. Empty if it has none.
std::string_view part_type(const Field& part);

/// Reads the parts of messages that are not plain text.
///
/// Clients keep a message that was refused, and send it again with every later one. So a part that cannot be
/// read becomes a note for the model, and is refused only where the next request will not be.
class Attachments {
public:
    /// All must outlive this. Parts belong to the last of `messages` at the time.
    Attachments(const app::LoadedModel& loaded, StoredTexts& texts, SourceFields& sources,
                std::vector<chat::Message>& messages)
        : loaded_(loaded), texts_(texts), sources_(sources), messages_(messages) {}

    // These three throw an Error that names the field. ChatRequest has their contracts.
    chat::Part stored_file(const Field& id);
    chat::Part inline_file(const Field& data, const Field& filename, const Field& media_type);
    chat::Part image(const Field& source);

    /// The text of a part of an unknown type: its `text`, or its JSON in a tool's result.
    [[nodiscard]] std::optional<std::string> text_of_unknown(const Field& part) const;

    /// Calls `read`, and adds a note in place of `part` if that finds it unusable.
    void read_or_note(const Field& part, const std::function<void()>& read);

    /// Throws the first failure in the last message, if that is the user's. Call it after the last is read.
    void refuse_newest() const;

    void log_notes() const;

private:
    const app::LoadedModel& loaded_;
    StoredTexts& texts_;
    SourceFields& sources_;
    std::vector<chat::Message>& messages_;
    ImageReader images_{loaded_};
    size_t inline_bytes_ = 0;  ///< A small file can unpack to a long text, so all share one limit.

    size_t notes_ = 0;
    size_t failed_message_ = 0;   ///< The last that has a note, counted from 1.
    std::exception_ptr failure_;  ///< The first in that message.
    std::string reason_;          ///< Its text.
};

}  // namespace reprise::server
