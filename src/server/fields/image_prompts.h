#pragma once

#include <span>

#include "app/loaded_model.h"
#include "chat/prompt.h"
#include "server/http/json.h"

namespace reprise::server {

/// One prompt of /completion, after the texts of `documents`. Beside the forms that read_prompt() takes, it
/// may have images in two ways:
///
///     "prompt": {"prompt_string": "What is <__media__>?", "multimodal_data": [BASE64]}
///     "prompt": "What is [img-7]?", "image_data": [{"id": 7, "data": BASE64}]
chat::Prompt read_prompt_with_images(const Field& prompt, const Field& image_data,
                                     std::span<const chat::PromptDocument> documents,
                                     const app::LoadedModel& loaded);

}  // namespace reprise::server
