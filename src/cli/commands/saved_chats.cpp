#include "cli/commands/saved_chats.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <format>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/terminal/terminal.h"
#include "cli/client/transport.h"
#include "base/error.h"
#include "base/os/file.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;
using api::Json;

Json read_conversation(const fs::path& path) {
    File file = File::open(path);
    std::string text(file.stamp().bytes, '\0');
    text.resize(file.read(std::as_writable_bytes(std::span(text))));
    try {
        Json conversation = api::parse_body(text);
        const api::Field fields(conversation);
        std::ignore = fields["session"].string();
        std::ignore = fields["document"].elements();
        for (const api::Field& message : fields["messages"].elements()) {
            std::ignore = message["role"].string();
            std::ignore = message["content"].string();
        }
        return conversation;
    } catch (const Error& flaw) {
        throw Error(Fault::invalid,
                    std::format("{} is damaged ({}): mend it, or remove it", path.string(), flaw.what()));
    }
}

}  // namespace

Sessions::Sessions(const fs::path& store, const std::string& tenant)
    : store_(store), folder_(store / "chats" / client::percent_encoded(tenant)) {}

std::vector<Sessions::Listed> Sessions::list() const {
    std::multimap<fs::file_time_type, Listed> by_age;
    std::error_code absent;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_, absent)) {
        if (file.path().extension() != ".json") continue;
        const fs::file_time_type saved = file.last_write_time();
        by_age.emplace(saved, Listed{.name = client::percent_decoded(file.path().stem().string()),
                                     .bytes = file.file_size(),
                                     .updated_at = std::chrono::system_clock::to_time_t(
                                         std::chrono::file_clock::to_sys(saved))});
    }
    return by_age | std::views::values | std::ranges::to<std::vector>();
}

std::string Sessions::latest() const {
    const std::vector<Listed> all = list();
    if (all.empty())
        throw Error(Fault::not_found, "there is no conversation to resume: start one with `reprise chat`");
    return all.back().name;
}

std::string Sessions::new_name() {
    std::string name = time_text(std::time(nullptr));
    std::erase(name, ':');
    std::ranges::replace(name, ' ', '-');
    return std::format("{}-{}", name, getpid());
}

Json Sessions::load(const std::string& name) const {
    std::error_code absent;
    return fs::exists(path_of(name), absent) ? read_conversation(path_of(name)) : Json();
}

void Sessions::save(const std::string& name, const Json& conversation) const {
    for (const fs::path& folder : {store_, folder_.parent_path(), folder_}) make_private_directory(folder);
    Json named = {{"session", name}};
    named.update(conversation);
    const std::string text = api::to_text(named) + '\n';
    const fs::path draft = folder_ / std::format("draft.{}", getpid());
    try {
        File file = File::create(draft);
        file.write(std::as_bytes(std::span(text)));
        file.sync();
        fs::rename(draft, path_of(name));
    } catch (const std::exception& failure) {
        std::error_code ignored;
        fs::remove(draft, ignored);
        throw Error(Fault::unavailable, failure.what());
    }
}

void Sessions::remove(const std::string& name) const {
    std::error_code failure;
    if (fs::remove(path_of(name), failure)) return;
    if (failure && failure != std::errc::filename_too_long)
        throw Error(Fault::unavailable,
                    std::format("cannot remove {}: {}", path_of(name).string(), failure.message()));
    throw Error(Fault::not_found,
                std::format("there is no conversation {:?}: `reprise chats ls` lists them", name));
}

fs::path Sessions::path_of(const std::string& name) const {
    return folder_ / (client::percent_encoded(name) + ".json");
}

}  // namespace reprise::cli
