#pragma once

#include <cstddef>
#include <string_view>

// Everything that Reprise assumes about llama.cpp (from build 9222 to commit 34af94cd9) beyond what its
// public headers promise. To upgrade llama.cpp, compare each entry with its source, and then run all tests.
// Calls whose declarations differ are in api_changes.h. On other builds, engine/self_check.h guards the
// entries about graphs and saved state.
//
// An entry names the code that relies on it, and then what notices if it no longer holds. A file without a
// folder is in this one; engine_test and executor_test are unit tests, and test_*.py are integration tests.
//
// Compute graphs
//  - The names of the KV cache tensors, and that an attention mask is an input, or a cast of one.
//    graph_conventions.cpp. GraphProbe rejects the model, and engine_test fails.
//  - The names of the LongRoPE factors and of the output weights. graph_conventions.cpp. test_same_bits.py
//    for the first; the second affects only the speed of embeddings, and is not checked.
//  - The eval callback sees every node before any runs, as long as it returns false. A reused graph keeps our
//    edits to its nodes. executor/executor.cpp. executor_test, engine_test.
//  - It sees a split just before that is computed, and a node whose tensors are all in host memory is the
//    CPU's, unless a GPU says that it supports such memory. executor/executor.cpp, engine/cpu_share.cpp.
//    test_cpu_share.py.
//  - The inputs and op_params of ggml's ops, above all ROPE and the recurrences. executor/ops/.
//    engine_test checks that models stay exact, and compares their logits.
//  - Latent attention's values are a view of the start of its keys. executor/graph_probe.cpp rejects any
//    other view. engine_test.
//  - Mean pooling is a matmul of a CONT node and a graph input. executor/ops/pooling.cpp. test_embeddings.py.
//  - Which sequences share a micro-batch. architectures.cpp. The executor fails a batch that was split.
//  - M-RoPE positions in a batch are four planes. image_positions.h. test_images.py.
//
// MTP heads
//  - The names of a head's tensors and of the hidden states, that the hidden state is an output of its graph,
//    and which architectures crop it or may have several heads. mtp.cpp. test_mtp.py, for Qwen3.5.
//  - A batch of an MTP context has both tokens and hidden states, a head is one layer that writes its KV
//    before it attends, and a graph is reused only for as many outputs. engine/mtp_engine.cpp. test_mtp.py.
//
// Saved state and the KV cache
//  - The layout of a saved sequence, and that the partial state is the tail of the full state.
//    state_codec.cpp. StateCodec::learn checks samples at start-up, and state is otherwise cached whole;
//    engine_test.
//  - A second KV cache is a window's if the model has a window, and otherwise an indexer's.
//    state_codec.cpp. test_llama_builds.py.
//  - A KV cache tensor is [row, cell, stream]. kv_tensors.cpp. The self-check, and engine_test.
//  - A stream's tokens, computed or loaded, take its free or masked cells in order, from the last one taken
//  or
//    the lowest one freed. So token i is in cell i, or i modulo a window's ring, which has room for a batch
//    beside the window. kv_tensors.cpp, engine/stream_context.cpp. The engine checks a ring's oldest token
//    before each copy; test_prefix_grid.py.
//  - Loading a cache with no cells leaves it as it is. engine/stream_context.cpp. test_prefix_grid.py.
//  - A token's KV depends on the shape of its chunk, but not on the later tokens in it, nor on the stream or
//    its size. The prefix grid. test_prefix_grid.py, test_resident_state.py, and `reprise check`.
//  - LongRoPE factors are chosen by the size of a stream. model/rope.cpp. test_prefix_grid.py.
//  - MiniMax M3's attention is sparse only with a stream for each sequence. architectures.cpp.
//    test_llama_builds.py.
//  - Contexts are padded to kCellPadding. The engines, and their choice of LongRoPE factors. engine_test.
//  - Setting LLAMA_ATTN_ROT_DISABLE changes quantised KV. backend.cpp, for the cache key. Not checked.
//  - A context without a KV cache zeroes logits for every token of its largest batch.
//    engine/embedding/embedding_context.cpp releases that memory. Not checked.
//
// Loading
//  - The first progress callback comes after the files are mapped and before a tensor is read, and mapped
//    weights are in a buffer named kMappedBufferName. loader.cpp. test_changing_files.py.
//  - Files are read ahead by the MAP_POPULATE of a call to mmap, on the loading thread. lazy_mappings.cpp.
//    test_packed_weights.py.
//  - A mapped weight has the name and the bytes that it has in the file. executor/weight_cache.cpp.
//    test_packed_weights.py.
//  - libllama exports llama_internal_get_tensor_map, and the names of the tables that always stay in RAM.
//    cpu_weights.cpp. The link fails, or test_cpu_share.py.
//  - Mamba 2's graph does not read the count of attention heads, which an override corrects for the loader of
//    build 9222. corrections.cpp. test_architectures.py.
//  - The output layer counts as one more layer, and is offloaded first. Shares that are counts of
//    layers give each GPU just so many. loader.cpp, model/fit.cpp. test_fit.py.
//  - The declaration of llama_get_memory_breakdown, that a dry run allocates only recurrent state, and that a
//    "no_vocab" tokenizer takes its size from the metadata. dry_run.cpp. test_fit.py.
//  - A failed allocation is logged on the calling thread. backend.cpp. test_fit.py.
//  - mtmd runs on the first GPU. app/devices/planner.cpp. Not checked.
//  - The architecture is checked before any other metadata. known_architectures.cpp. model_test.
//  - The wording of error messages. backend.cpp. test_adapters.py and other tests of bad files.
//  - The GGML_VK_* and GGML_DISABLE_VULKAN variables, and the name of the BLAS back end. backend.cpp. Not
//    checked.
//  - Architectures that need special treatment, and the names of their tensors. architectures.cpp.
//    test_embeddings.py.
//
// LoRA adapters
//  - Active adapters are added up in the iteration order of a hash map keyed by their addresses. With up to
//    two entries that order depends only on the order of insertion; larger sets are merged into one adapter.
//    model/adapters/loras.cpp. test_adapters.py.
//  - The shapes of the A and B tensors, and how alpha scales them. lora_merge.cpp. test_adapters.py.
//  - Loading or freeing an adapter changes the model, and creating a context or decoding reads that.
//    Model::adapter_mutex(). Not checked.
//
// Images
//  - The keys and tensor names of an idefics3 projector, and that mtmd slices an image whose sides are whole
//    tiles without resizing it. hub/convert/idefics3_architecture.cpp, model/vision/idefics3_tiling.cpp.
//    tests/reference/test_vision.py.
//
// Tokenizing and sampling
//  - No BPE token spans two words unless its spelling shows it. model/vocabulary/word_cache.cpp. model_test.
//  - A sampler without effect has a name that starts with kNoOpSamplerPrefix. sampling/stages.cpp. If not, it
//    runs needlessly.
//  - GBNF's syntax, kMaxGrammarRepeats, and the memory that a grammar takes. sampling/gbnf.cpp. A grammar
//    that only llama.cpp rejects is still an Error.
//
// Inputs on which llama.cpp aborts the process, so that callers must rule them out
//  - Malformed saved state: the cache and slot files verify a checksum first.
//  - A batch larger than n_batch: EngineTraits::batch.
//  - A non-causal image tile larger than a micro-batch: kMaxNonCausalRows,
//  EngineOptions::max_non_causal_rows.
//  - An end token in mid-grammar, or any token after a grammar has failed: sampling/grammar_sampler.cpp.
namespace reprise::model {

/// llama.cpp rounds the size of a context up to a multiple of this many KV cells.
inline constexpr size_t kCellPadding = 256;

/// The longest key or string value of a metadata override, in bytes.
inline constexpr size_t kMaxOverrideBytes = 127;

/// The largest repetition count that llama.cpp's grammar parser accepts.
inline constexpr size_t kMaxGrammarRepeats = 1999;

/// An upper bound on the default size of an image tile with non-causal attention. mtmd has no call for it.
inline constexpr size_t kMaxNonCausalRows = 512;

/// The name of the ggml buffer that holds weights mapped from a file.
inline constexpr std::string_view kMappedBufferName = "CPU_Mapped";

/// Starts the name of a sampler whose parameters make it do nothing.
inline constexpr char kNoOpSamplerPrefix = '?';

}  // namespace reprise::model
