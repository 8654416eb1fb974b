#include <array>

#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"
#include "documents/extract/text.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using enum Command;

constexpr Command kClients = ask | Command::chat | warm | doc_add | doc_sync | doc_ls | doc_show | doc_rm |
                             doc_share | doc_export | doc_import | doc_convert | cache_stats | cache_why |
                             cache_clear | cache_verify | Command::search;
constexpr Command kStoring = doc_add | doc_sync | doc_import | doc_convert;
constexpr Command kModelCommands = model_ls | model_pull | model_rm | model_show | model_ps;
constexpr Command kChats = chats_ls | chats_rm;

void set_use(Options& to, Value value) {
    const std::array<std::string, 2> uses{"chat", "completion"};
    to.client.use = parse_name(value, uses);
}

void set_encoding(Options& to, Value value) {
    documents::check_encoding(value);
    to.client.encoding = value;
}

void add_search(Options& to, Value value) {
    std::vector<std::string>& patterns = to.client.search ? *to.client.search : to.client.search.emplace();
    if (value != "on") patterns.push_back(parse_text(value));
}

constexpr auto kCommandFlags = std::to_array<Flag>({
    {"-d, --document", "ID", "A stored document to use, or a glob; repeatable",
     [](Options& to, Value value) { to.client.documents.push_back(parse_text(value)); },
     ask | Command::chat | warm, kNoVariable},
    {"--search", "[GLOB]", "Find the answer among all documents, or those that GLOB names; repeatable",
     add_search, ask, kNoVariable},
    {"--cite", "", "Quote the passages that support the answer",
     [](Options& to, Value value) { to.client.cites = parse_switch(value); }, ask, kNoVariable},
    {"--image", "FILE", "A picture to show the model; repeatable. A FILE that is a picture needs no flag",
     [](Options& to, Value value) { to.client.images.push_back(parse_text(value)); }, ask | Command::chat,
     kNoVariable},
    {"-sys, --system", "TEXT", "A system prompt",
     [](Options& to, Value value) { to.client.system = parse_text(value); }, ask | Command::chat,
     kNoVariable},
    {"--each", "", "Ask each document that -d names, or else all of them, and print a row for each",
     [](Options& to, Value value) { to.client.each = parse_switch(value); }, ask, kNoVariable},
    {"--questions", "FILE", "With --each: a question on each line, in place of QUESTION",
     [](Options& to, Value value) { to.client.questions = parse_text(value); }, ask, kNoVariable},
    {"--csv", "", "With --each: print CSV for a spreadsheet",
     [](Options& to, Value value) { to.client.csv = parse_switch(value); }, ask, kNoVariable},
    {"--session", "NAME", "Go on with the conversation of this name, or start it",
     [](Options& to, Value value) { to.client.session = parse_text(value); }, Command::chat, kNoVariable},
    {"--continue, --resume", "", "Go on with the latest conversation",
     [](Options& to, Value value) { to.client.resumes = parse_switch(value); }, Command::chat, kNoVariable},
    {"-p, --prompt", "TEXT", "The prompt itself, in place of a file",
     [](Options& to, Value value) { to.client.prompt = parse_text(value); }, warm, kNoVariable},
    {"--route", "URL_PATH", "The route that a saved request is for (default: told from its fields)",
     [](Options& to, Value value) { to.client.route = parse_text(value); }, warm, kNoVariable},
    {"--for", "USE",
     "Prefill it for chat or for completion (default: chat for a document, completion for a prompt)", set_use,
     warm | doc_add | doc_sync, kNoVariable},
    {"--id", "ID", "The document's id (default: the file's name)",
     [](Options& to, Value value) { to.client.id = parse_text(value); }, doc_add, kNoVariable},
    {"--prefix", "TEXT", "What each id starts with, before a slash (default: the folder's name)",
     [](Options& to, Value value) { to.client.prefix = value; }, doc_sync, kNoVariable},
    {"--prefix", "TEXT", "List only the ids that start with this",
     [](Options& to, Value value) { to.client.range.prefix = value; }, doc_ls, kNoVariable},
    {"--after", "ID", "List only the ids that sort after this one",
     [](Options& to, Value value) { to.client.range.after = value; }, doc_ls, kNoVariable},
    {"--limit", "N", "List at most this many (default: all)",
     [](Options& to, Value value) { to.client.range.limit = parse_count(value, 1); }, doc_ls, kNoVariable},
    {"-d, --document", "ID", "Search only this document, or those of a glob; repeatable (default: all)",
     [](Options& to, Value value) { to.client.documents.push_back(parse_text(value)); }, Command::search,
     kNoVariable},
    {"--limit", "N", "Find at most this many passages (default: 10)",
     [](Options& to, Value value) { to.client.max_hits = parse_count(value, 1); }, Command::search,
     kNoVariable},
    {"--encoding", "NAME", "The encoding of text files that are not UTF-8, such as windows-1250",
     set_encoding, ask | Command::chat | warm | doc_add | doc_sync | doc_convert, kNoVariable},
    {"--include", "GLOB", "Take only the files and folders that match; repeatable",
     [](Options& to, Value value) { to.client.includes.push_back(parse_text(value)); }, doc_sync,
     kNoVariable},
    {"--exclude", "GLOB", "Leave out the files and folders that match; repeatable",
     [](Options& to, Value value) { to.client.excludes.push_back(parse_text(value)); }, doc_sync,
     kNoVariable},
    {"--no-ignore", "", "Also take what .gitignore lists, and folders of dependencies",
     [](Options& to, Value value) { to.client.ignores = !parse_switch(value); }, doc_sync, kNoVariable},
    {"--watch", "", "Keep running, and sync again whenever the folder changes",
     [](Options& to, Value value) { to.client.watches = parse_switch(value); }, doc_sync, kNoVariable},
    {"--delete", "", "Remove the documents from this folder whose files are gone or ignored",
     [](Options& to, Value value) { to.client.deletes = parse_switch(value); }, doc_sync, kNoVariable},
    {"--force", "", "Take over an id that has a text from elsewhere, and let --delete empty the folder",
     [](Options& to, Value value) { to.client.forces = parse_switch(value); },
     doc_add | doc_sync | doc_import, kNoVariable},
    {"--dry-run", "", "Say what would change, and change nothing",
     [](Options& to, Value value) { to.client.is_dry_run = parse_switch(value); }, kStoring, kNoVariable},
    {"--no-read", "", "Only store the text, which needs no model. The first question prefills it",
     [](Options& to, Value value) { to.client.reads = !parse_switch(value); }, kStoring, kNoVariable},
    {"--last", "N", "How many misses to explain (default: 5)",
     [](Options& to, Value value) { to.client.misses = parse_count(value, 1); }, cache_why, kNoVariable},
    {"--all-tenants", "", "Clear the state of every tenant of the local store",
     [](Options& to, Value value) { to.client.all_tenants = parse_switch(value); }, cache_clear, kNoVariable},
    {"--json", "", "Print the result as JSON",
     [](Options& to, Value value) { to.client.json = parse_switch(value); },
     kClients | kChats | kModelCommands | tenant_ls | tenant_mv | Command::check},
});

constexpr auto kConnectionFlags = std::to_array<Flag>({
    {"--url", "URL", "A running server to use in place of the local store and model",
     [](Options& to, Value value) { to.client.url = value; }, kClients | kModelCommands, "REPRISE_URL"},
    {"--api-key", "KEY", "The key to send it. On the local store, act for this key's own tenant",
     [](Options& to, Value value) { to.client.key = parse_text(value); }, kClients | kChats | kModelCommands,
     "REPRISE_API_KEY"},
    {"--tenant", "NAME", "Whose documents and cache to use on the local store (default: default)",
     [](Options& to, Value value) { to.client.tenant = parse_text(value); }, kClients | kChats,
     "REPRISE_TENANT"},
});

}  // namespace

std::span<const Flag> command_flags() {
    return kCommandFlags;
}

std::span<const Flag> connection_flags() {
    return kConnectionFlags;
}

}  // namespace reprise::cli
