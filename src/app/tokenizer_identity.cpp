#include "app/tokenizer_identity.h"

#include "model/llama/backend.h"
#include "model/tokenizer/definition_file.h"

namespace reprise::app {

Key tokenizer_identity(const model::Model& model, PinnedFiles& files, bool hashes_weights) {
    Hasher hasher;
    const auto add = [&](PinnedFile& file) {
        hashes_weights ? hasher.value(file.digest()) : hasher.value(file.file().stamp());
    };
    PinnedFile& first = *model.files().front();  // Only the first shard has a vocabulary.
    add(first);
    if (PinnedFile* definition = files.pin_beside(first, tokenizer::kDefinitionSuffix)) add(*definition);
    for (const auto& [key, value] : model.loading().overrides) hasher.text(key).text(model::to_text(value));
    return hasher.text(model::llama_build()).finish();
}

}  // namespace reprise::app
