#include "cli/commands/commands.h"

#include <algorithm>
#include <array>
#include <limits>

namespace reprise::cli {
namespace {

constexpr size_t kAny = std::numeric_limits<size_t>::max();

constexpr auto kCommands = std::to_array<CommandInfo>({
    {Command::ask, run_ask, "ask", "[FILE...] QUESTION", 1, kAny,
     "Answer a question, about any files, pictures, documents or piped text",
     R"(reprise ask -hf HuggingFaceTB/SmolLM2-135M-Instruct report.pdf "What is this about?"
reprise ask old.md new.md "What has changed?"
reprise ask --search --cite "When does the lease end?"
reprise ask -hf HuggingFaceTB/SmolVLM-256M-Instruct photo.jpg "What is in it?"
reprise ask -d report.pdf "Who wrote it?"
reprise ask --each -d 'contracts/*' --csv "When does it end?" > ends.csv
git log -20 | reprise ask "Which commits fix bugs?")"},
    {Command::chat, run_chat, "chat", "[FILE...]", 0, kAny, "Hold a conversation that can be resumed",
     R"(reprise chat report.pdf
reprise chat --resume
reprise chat --session contract -d lease.docx --url localhost:8080)"},
    {Command::search, run_search, "search", "QUERY...", 1, kAny, "Find the passages that say something",
     R"(reprise search "notice period"
reprise search -d 'contracts/*' --limit 3 --json "Who pays for repairs?"
reprise search --embedding-model sentence-transformers/all-MiniLM-L6-v2 "leaving early")"},
    {Command::serve, run_serve, "serve", "", 0, 0, "Serve one model or many over HTTP, as llama-server does",
     R"(reprise serve -m model.gguf
reprise serve --models-dir ~/models --models-max 2
reprise serve -hf HuggingFaceTB/SmolLM2-135M-Instruct --port 8081 --api-key-file keys.txt)"},
    {Command::check, run_check, "check", "", 0, 0,
     "Test the cache and the speed with a model, under the flags of `serve`",
     R"(reprise check -m model.gguf
reprise check -hf HuggingFaceTB/SmolLM2-135M-Instruct -ngl all -c 8192 --json)"},
    {Command::warm, run_warm, "warm", "[FILE...]", 0, kAny, "Read a prompt or a saved request ahead of time",
     R"(reprise warm request.json --url localhost:8080
reprise warm --for chat system-prompt.txt
reprise warm -d report.pdf -m other-model.gguf)"},
    {Command::doc_add, add_documents, "doc add", "FILE...", 1, kAny,
     "Store files as documents, and prefill them",
     R"(reprise doc add report.pdf notes.md
man bash | reprise doc add --id bash -)"},
    {Command::doc_sync, sync_documents, "doc sync", "FOLDER", 1, 1,
     "Keep the documents in step with a folder",
     R"(reprise doc sync ~/notes
reprise doc sync --delete --dry-run ~/notes
reprise doc sync --include '*.md' --exclude drafts ~/project
reprise doc sync --delete --watch ~/notes --url localhost:8080)"},
    {Command::doc_ls, list_documents, "doc ls", "[GLOB...]", 0, kAny, "List the documents",
     R"(reprise doc ls
reprise doc ls '*.pdf'
reprise doc ls --prefix notes/ --limit 50
reprise doc ls -m model.gguf    # With their tokens, and what is cached)"},
    {Command::doc_show, show_document, "doc show", "ID", 1, 1, "Print a document's text",
     "reprise doc show report.pdf | less"},
    {Command::doc_rm, remove_documents, "doc rm", "ID...", 1, kAny,
     "Remove documents, and their state under every model", R"(reprise doc rm report.pdf notes.md
reprise doc rm 'drafts/*')"},
    {Command::doc_share, share_documents, "doc share", "[ID...]", 0, kAny,
     "Upload to the remote the documents that were stored without it",
     R"(reprise doc share report.pdf --url localhost:8080
reprise doc share --cache-remote redis://localhost    # All of them)"},
    {Command::doc_convert, convert_documents, "doc convert", "[ID...]", 0, kAny,
     "Read documents again from the originals that are kept with them",
     R"(reprise doc convert    # All of them, after an upgrade or after installing tesseract
reprise doc convert --encoding windows-1250 'letters/*')"},
    {Command::doc_export, export_shelf, "doc export", "[FILE]", 0, 1,
     "Write the documents, chats and vector stores to one file",
     R"(reprise doc export shelf.jsonl
reprise doc export --url localhost:8080 | gzip > shelf.jsonl.gz)"},
    {Command::doc_import, import_shelf, "doc import", "[FILE]", 0, 1, "Add what `doc export` has written",
     R"(reprise doc import shelf.jsonl
zcat shelf.jsonl.gz | reprise doc import --url localhost:8080)"},
    {Command::model_ls, list_models, "model ls", "", 0, 0,
     "List the models, with what each takes on the disk",
     R"(reprise model ls
reprise model ls --models-dir ~/models
reprise model ls --url localhost:8080)"},
    {Command::model_pull, pull_models, "model pull", "REPO...", 1, kAny,
     "Download models from Hugging Face, or resume that",
     "reprise model pull Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q8_0"},
    {Command::model_rm, remove_models, "model rm", "NAME...", 1, kAny,
     "Delete downloaded models, with their imports, packed weights and cached state",
     "reprise model rm Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q8_0"},
    {Command::model_show, show_model, "model show", "NAME", 1, 1, "Describe a model",
     "reprise model show HuggingFaceTB/SmolLM2-135M-Instruct"},
    {Command::model_ps, list_loaded_models, "model ps", "", 0, 0, "List the models that are loaded",
     "reprise model ps --url localhost:8080"},
    {Command::chats_ls, list_chats, "chats ls", "", 0, 0, "List the saved conversations", "reprise chats ls"},
    {Command::chats_rm, remove_chats, "chats rm", "NAME...", 1, kAny,
     "Remove saved conversations. `cache clear` removes their cached state", "reprise chats rm contract"},
    {Command::tenant_ls, list_tenants, "tenant ls", "", 0, 0,
     "List the tenants that have documents in the store", "reprise tenant ls"},
    {Command::tenant_mv, move_documents, "tenant mv", "FROM TO [ID...]", 2, kAny,
     "Move documents from one tenant of the store to another",
     R"(reprise tenant mv key-3f1c9a5e77d04b2c8e6a1d90c4b7f215 support
reprise tenant mv default network handbook.pdf)"},
    {Command::cache_stats, show_cache, "cache stats", "", 0, 0,
     "Show what the cache holds, and what it has saved", "reprise cache stats --url localhost:8080"},
    {Command::cache_why, explain_misses, "cache why", "", 0, 0,
     "Explain the last misses, and where their text differed",
     R"(reprise cache why
reprise cache why --last 1 --url localhost:8080)"},
    {Command::cache_clear, clear_cache, "cache clear", "", 0, 0,
     "Remove cached state and packed weights; keep documents", "reprise cache clear --tenant sales"},
    {Command::cache_verify, verify_cache, "cache verify", "", 0, 0,
     "Check every record on the disk, and drop the bad", "reprise cache verify"},
    {Command::completion, print_completion, "completion", "bash|zsh|fish", 1, 1,
     "Print a shell's completions",
     R"(source <(reprise completion bash)    # In ~/.bashrc
source <(reprise completion zsh)     # In ~/.zshrc, after compinit
reprise completion fish > ~/.config/fish/completions/reprise.fish)"},
    {Command::reference, print_reference, "reference", "", 0, 0, "Print all commands and flags, in Markdown",
     "reprise reference | grep cache"},
});

}  // namespace

std::span<const CommandInfo> commands() {
    return kCommands;
}

const CommandInfo& info_of(Command command) {
    return *std::ranges::find(kCommands, command, &CommandInfo::command);
}

bool is_family(std::string_view word) {
    return !word.empty() && !words_after(word).empty();
}

std::vector<std::string_view> words_after(std::string_view family) {
    const std::string start = family.empty() ? "" : std::string(family) + ' ';
    std::vector<std::string_view> words;
    for (const CommandInfo& info : kCommands) {
        if (!info.name.starts_with(start)) continue;
        const std::string_view rest = info.name.substr(start.size());
        const std::string_view word = rest.substr(0, rest.find(' '));
        if (!std::ranges::contains(words, word)) words.push_back(word);
    }
    return words;
}

}  // namespace reprise::cli
