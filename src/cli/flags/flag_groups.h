#pragma once

#include <span>

#include "app/runtime.h"
#include "cli/flags/flags.h"
#include "cli/flags/options.h"

// The tables of flags, each in the source file of its name.
namespace reprise::cli {

/// Those that belong to one command, or a few.
std::span<const Flag> command_flags();

/// Those that say whose documents and cache a command works on, and where they are.
std::span<const Flag> connection_flags();

/// Where the server listens, who may use it, and what it offers.
std::span<const Flag> server_flags();

/// Where a server finds many models, and how many it keeps loaded.
std::span<const Flag> router_flags();

/// The flags for the chat template, and for reading what the model answers.
std::span<const Flag> chat_flags();

/// The flags that say how to generate. For `serve` they are the defaults of requests.
std::span<const Flag> sampling_flags();

std::span<const Flag> speculation_flags();

/// Whether the options name a draft model, and a kind of speculation that uses it.
bool uses_draft_model(const Options& options);

/// Warns of each of these flags that was given and has no effect, and of each --spec-type that cannot run.
void warn_of_unused_speculation_flags(const Options& options);

/// The flags of LoRA adapters and control vectors.
std::span<const Flag> adapter_flags();

/// The flags that turn embeddings and reranking on, and say how they are made.
std::span<const Flag> embedding_flags();

/// The flags that choose a projector, and say how requests may give images.
std::span<const Flag> image_flags();

/// Warns of each of them that was given and has no effect. `projector` may be null.
void warn_of_unused_image_flags(const Options& options, const model::Projector* projector);

/// How the weights are read, and what is overridden in their file.
std::span<const Flag> loading_flags();

std::span<const Flag> rope_flags();

/// How the work is spread over GPUs and the CPU.
std::span<const Flag> gpu_flags();

/// Warns of each flag that was given but changes nothing, on this model or beside the other
/// flags. The engine warns of its own.
void warn_of_unused_model_flags(const Options& options, const model::Model& model,
                                const app::Runtime& runtime);

}  // namespace reprise::cli
