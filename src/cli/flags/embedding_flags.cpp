#include <algorithm>
#include <array>
#include <filesystem>
#include <string>

#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"
#include "engine/embedding/pooling.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;

engine::Pooling parse_pooling(Value value) {
    const auto names = std::to_array<std::string>({"none", "mean", "cls", "last", "rank"});
    return static_cast<engine::Pooling>(std::ranges::find(names, parse_name(value, names)) - names.begin());
}

/// What has the form OWNER/REPO[:QUANT] is a repository, unless there is such a file or folder.
app::ModelChoice parse_path_or_repository(Value value) {
    const Value name = value.substr(0, value.rfind(':'));
    std::error_code absent;
    const bool is_repository = std::ranges::count(name, '/') == 1 && !name.starts_with('/') &&
                               !name.starts_with('.') && !name.ends_with(".gguf") &&
                               !std::filesystem::exists(name, absent);
    return {is_repository ? app::ModelChoice::Kind::repository : app::ModelChoice::Kind::path,
            parse_text(value)};
}

constexpr Command kSearching =
    Command::serve | Command::search | Command::ask | Command::chat | Command::doc_add | Command::doc_sync;

constexpr auto kEmbeddingFlags = std::to_array<Flag>({
    {"--embedding, --embeddings", "", "Serve /v1/embeddings and /embeddings",
     [](Options& to, Value value) { to.runtime.embeds = parse_switch(value); }, Command::serve},
    {"--pooling", "NAME", "none, mean, cls, last or rank (default: the model's own)",
     [](Options& to, Value value) { to.runtime.embedding.pooling = parse_pooling(value); }, Command::serve},
    {"--rerank, --reranking", "", "Serve /v1/rerank, with embeddings whose pooling is rank",
     [](Options& to, Value value) {
         if (!parse_switch(value)) return;
         to.runtime.embeds = true;
         to.runtime.embedding.pooling = engine::Pooling::rank;
     },
     Command::serve},
    {"--embd-normalize", "N", "-1 for none, 0 for the range of int16, or the p of a p-norm (default: 2)",
     [](Options& to, Value value) { to.defaults.embedding_norm = parse_integer(value, engine::kNoNorm); },
     Command::serve},
    {"--attention", "NAME", "causal or non-causal, for a decoder's embeddings (default: the model's own)",
     [](Options& to, Value value) {
         to.runtime.embedding.is_causal =
             parse_name(value, std::to_array<std::string>({"causal", "non-causal"})) == "causal";
     },
     Command::serve},
    {"--embedding-model", "MODEL", "Also search by meaning, with this file or Hugging Face repository",
     [](Options& to, Value value) { to.search.embedding_model = parse_path_or_repository(value); },
     kSearching},
    {"--rerank-model", "MODEL", "Rerank the best passages of a search, with this file or repository",
     [](Options& to, Value value) { to.search.rerank_model = parse_path_or_repository(value); }, kSearching},
});

}  // namespace

std::span<const Flag> embedding_flags() {
    return kEmbeddingFlags;
}

}  // namespace reprise::cli
