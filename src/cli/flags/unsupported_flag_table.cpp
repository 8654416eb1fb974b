#include <array>

#include "cli/flags/unsupported_flags.h"

namespace reprise::cli {
namespace {

using enum UnsupportedFlags::Treatment;

constexpr auto kForeignFlags = std::to_array<UnsupportedFlags>({
    // The cache.
    {ignored, "", "--cache-reuse", "only prefixes are reused: state that is moved gives other answers"},
    {ignored, "--cache-idle-slots --no-cache-idle-slots", "-sps --slot-prompt-similarity",
     "state belongs to a prefix, not to a slot"},
    {ignored, "-no-kvu --no-kv-unified", "", "requests always share one context"},
    {ignored, "", "-cpent --checkpoint-every-n-tokens", "--checkpoint-min-step spaces the checkpoints"},
    {ignored, "", "-dt --defrag-thold", "the KV cache needs no defragmenting"},

    // Compute.
    {ignored, "",
     "-C --cpu-mask -Cr --cpu-range --cpu-strict -Cb --cpu-mask-batch -Crb --cpu-range-batch "
     "--cpu-strict-batch --numa",
     "threads run where the system puts them: use taskset or numactl"},
    {ignored, "", "--prio --prio-batch", "threads have the priority of the process: use nice"},
    {ignored, "", "--poll --poll-batch", "how long threads spin is fixed"},
    {ignored, "--warmup --no-warmup", "", "start-up always runs the model once, to learn its graph"},
    {ignored, "--perf --no-perf", "", "every reply has its timings"},

    // Sampling and replies.
    {ignored, "-bs --backend-sampling --spec-draft-backend-sampling --no-spec-draft-backend-sampling", "",
     "tokens are always chosen on the CPU"},
    {ignored, "", "--adaptive-target --adaptive-decay", "there is no adaptive-p sampler"},
    {ignored, "-e --escape --no-escape", "", "the texts of flags are taken as they are"},
    {ignored, "-sp --special", "", "an answer shows only the control tokens in its preserved_tokens"},
    {ignored, "--skip-chat-parsing --no-skip-chat-parsing", "",
     "calls are always read; --reasoning-format none leaves reasoning in the content"},

    // Drafts and images.
    {ignored, "",
     "-tbd --threads-batch-draft --spec-draft-threads-batch -Cd "
     "--cpu-mask-draft --spec-draft-cpu-mask -Crd --cpu-range-draft --spec-draft-cpu-range "
     "--cpu-strict-draft --spec-draft-cpu-strict --prio-draft --spec-draft-prio --poll-draft "
     "--spec-draft-poll -Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch --cpu-strict-batch-draft "
     "--spec-draft-cpu-strict-batch --prio-batch-draft --spec-draft-prio-batch --poll-batch-draft "
     "--spec-draft-poll-batch",
     "of a draft's threads, only the number can be set, with -td"},
    {ignored, "-cmoed --cpu-moe-draft --spec-draft-cpu-moe",
     "-otd --override-tensor-draft --spec-draft-override-tensor -ncmoed --n-cpu-moe-draft "
     "--spec-draft-n-cpu-moe --spec-draft-ncmoe",
     "a draft's tensors stay with their layers"},
    {ignored, "", "-lcs --lookup-cache-static -lcd --lookup-cache-dynamic",
     "n-gram drafting searches only the request's own text"},
    {ignored, "", "--mtmd-batch-max-tokens", "images are encoded a tile at a time"},

    // The server.
    {ignored, "", "--ui-config --webui-config --ui-config-file --webui-config-file --path",
     "the web page is built in, and has no settings"},
    {ignored, "", "--threads-http", "each connection has a thread of its own"},
    {ignored, "--props", "", "/props has nothing to set"},
    {ignored, "--log-prefix --no-log-prefix", "", "each line of the log starts with its level"},
    {ignored, "", "--log-prompts-dir", "prompts are never logged"},
    {ignored, "--no-ui-mcp-proxy --no-webui-mcp-proxy -no-ag --no-agent", "",
     "what it turns off does not exist here"},

    {refused, "-ag --agent", "--tools --tools-runtime --mcp-servers-config --mcp-servers-json",
     "the server runs no tools and no MCP servers: let the client run them"},
    {refused, "--ui-mcp-proxy --webui-mcp-proxy", "", "the server is no proxy"},
    {refused, "", "--rpc", "a model runs on one machine"},
    {refused, "", "-mu --model-url -mmu --mmproj-url -dr --docker-repo",
     "models are downloaded only with -hf: fetch the file, and name its path"},
    {refused, "--tts-use-guide-tokens", "-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v",
     "the server makes no speech"},
    {refused, "-cl --cache-list", "", "`reprise model ls` lists the models"},
    {refused, "--completion-bash --license", "", "only --help and --version print and exit"},

    {expanded, "--usage", "", "--help"},
    {expanded, "--fim-qwen-1.5b-default", "",
     "-hf ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF --port 8012 -b 1024"},
    {expanded, "--fim-qwen-3b-default", "", "-hf ggml-org/Qwen2.5-Coder-3B-Q8_0-GGUF --port 8012 -b 1024"},
    {expanded, "--fim-qwen-7b-default", "", "-hf ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF --port 8012 -b 1024"},
    {expanded, "--fim-qwen-30b-default", "",
     "-hf ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF --port 8012 -b 1024"},
    {expanded, "--fim-qwen-7b-spec", "",
     "-hf ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF -hfd ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF --port 8012 -b "
     "1024"},
    {expanded, "--fim-qwen-14b-spec", "",
     "-hf ggml-org/Qwen2.5-Coder-14B-Q8_0-GGUF -hfd ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF --port 8012 -b "
     "1024"},
    {expanded, "--embd-gemma-default", "",
     "-hf ggml-org/embeddinggemma-300M-qat-q4_0-GGUF --port 8011 --embeddings"},
    {expanded, "--gpt-oss-20b-default", "",
     "-hf ggml-org/gpt-oss-20b-GGUF --port 8013 -np 2 --temp 1 --top-p 1 --top-k 0 --min-p 0.01"},
    {expanded, "--gpt-oss-120b-default", "",
     "-hf ggml-org/gpt-oss-120b-GGUF --port 8013 -np 2 --temp 1 --top-p 1 --top-k 0 --min-p 0.01"},
    {expanded, "--vision-gemma-4b-default", "", "-hf ggml-org/gemma-3-4b-it-qat-GGUF --port 8014"},
    {expanded, "--vision-gemma-12b-default", "", "-hf ggml-org/gemma-3-12b-it-qat-GGUF --port 8014"},
});

}  // namespace

std::span<const UnsupportedFlags> unsupported_flags() {
    return kForeignFlags;
}

}  // namespace reprise::cli
