#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags/options.h"

namespace reprise::cli {

/// Runs a command. Returns the process's exit status, or throws Error.
using Run = int(const Options& options);

Run run_ask, run_chat, run_serve, run_check, run_warm;
Run run_search;
Run add_documents, sync_documents, list_documents, show_document, remove_documents, share_documents;
Run convert_documents, export_shelf, import_shelf;
Run list_chats, remove_chats, list_tenants, move_documents;
Run list_models, pull_models, remove_models, show_model, list_loaded_models;
Run show_cache, explain_misses, clear_cache, verify_cache;
Run print_completion, print_reference;

/// What `ask` runs with --each.
Run ask_each;

/// Everything about a command except its flags.
struct CommandInfo {
    Command command;
    Run* run;
    std::string_view name;       ///< One word, or that of its family and its own.
    std::string_view arguments;  ///< As the help shows them.
    size_t fewest_arguments = 0;
    size_t max_arguments = 0;
    std::string_view purpose;
    std::string_view examples;  ///< One on each line.
};

std::span<const CommandInfo> commands();

const CommandInfo& info_of(Command command);

/// Whether `word` is the first of two, as "doc" is.
bool is_family(std::string_view word);

/// The words that may follow `family`, or the program's name if that is empty.
std::vector<std::string_view> words_after(std::string_view family);

}  // namespace reprise::cli
