#include "model/tokenizer/definition_file.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/key.h"
#include "base/os/file.h"

namespace reprise::tokenizer {

// NOLINTBEGIN(misc-use-internal-linkage): nlohmann::json finds these in the namespace of their types.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AddedToken, id, content, special, normalized, lstrip, rstrip, single_word)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Normalizer, kind, pattern, content)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metaspace, enabled, prepend, split)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelDefinition, kind, vocabulary, unknown, merges, byte_fallback,
                                   byte_level, ignore_merges, fuse_unknown, continuing_prefix,
                                   max_word_characters, scores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Definition, added_tokens, normalizers, pre_tokenizers, metaspace, model,
                                   end_tokens, marks_pairs)
// NOLINTEND(misc-use-internal-linkage)

namespace {

/// The first line of the file: a checksum of the JSON after it and of its revision.
std::string checksum_line(std::string_view json) {
    return to_hex(Hasher().value(kDefinitionRevision).text(json).finish()) + '\n';
}

}  // namespace

std::string serialize(const Definition& definition) {
    const std::string json = nlohmann::json(definition).dump();
    return checksum_line(json) + json;
}

Definition read_definition(const PinnedFile& source, size_t size) {
    File file = File::open(source.alias());
    std::string content(file.stamp().bytes, '\0');
    file.read(std::as_writable_bytes(std::span(content)));

    const std::string_view json = std::string_view(content).substr(content.find('\n') + 1);
    if (content.starts_with(checksum_line(json))) {
        auto definition = nlohmann::json::parse(json).get<Definition>();
        if (definition.model.vocabulary.size() == size) return definition;
    }
    throw Error(ErrorKind::invalid,
                fmt::format("the tokenizer {} is damaged, or belongs to another model or version: "
                            "delete it, and start from the model's safetensors to make it again",
                            source.path().string()));
}

}  // namespace reprise::tokenizer
