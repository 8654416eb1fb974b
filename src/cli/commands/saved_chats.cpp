#include "cli/commands/saved_chats.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/http_client.h"
#include "base/os/file.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;
using server::Json;

std::string file_name_for(std::string_view name) {
    return url_encode(name, "-_");
}

Json read_conversation(const fs::path& path) {
    File file = File::open(path);
    std::string text(file.stamp().bytes, '\0');
    text.resize(file.read(std::as_writable_bytes(std::span(text))));
    try {
        Json conversation = server::parse_body(text);
        SavedChats::check(server::Field(conversation));
        return conversation;
    } catch (const Error& flaw) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is damaged ({}): mend it, or remove it", path.string(), flaw.what()));
    }
}

}  // namespace

SavedChats::SavedChats(const fs::path& store, const std::string& tenant)
    : store_(store), folder_(store / "chats" / file_name_for(tenant)) {}

std::vector<SavedChats::Listed> SavedChats::list() const {
    std::multimap<fs::file_time_type, Listed> by_age;
    std::error_code absent;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_, absent)) {
        if (file.path().extension() != ".json") continue;
        const fs::file_time_type saved = file.last_write_time();
        by_age.emplace(saved, Listed{.name = url_decode(file.path().stem().string()),
                                     .bytes = file.file_size(),
                                     .updated_at = std::chrono::system_clock::to_time_t(
                                         std::chrono::file_clock::to_sys(saved))});
    }
    return by_age | std::views::values | std::ranges::to<std::vector>();
}

std::string SavedChats::latest() const {
    const std::vector<Listed> all = list();
    if (all.empty())
        throw Error(ErrorKind::not_found,
                    "there is no conversation to resume: start one with `reprise chat`");
    return all.back().name;
}

std::string SavedChats::new_name() {
    std::string name = time_text(std::time(nullptr));
    std::erase(name, ':');
    std::ranges::replace(name, ' ', '-');
    return fmt::format("{}-{}", name, getpid());
}

Json SavedChats::load(const std::string& name) const {
    std::error_code absent;
    return fs::exists(path_of(name), absent) ? read_conversation(path_of(name)) : Json();
}

void SavedChats::save(const std::string& name, const Json& conversation) const {
    for (const fs::path& folder : {store_, folder_.parent_path(), folder_}) make_private_directory(folder);
    Json named = {{"session", name}};
    named.update(conversation);
    const std::string text = server::to_text(named) + '\n';
    const fs::path temporary = folder_ / fmt::format("draft.{}", getpid());
    try {
        replace_file(path_of(name), temporary, [&] {
            File file = File::create(temporary);
            file.write(std::as_bytes(std::span(text)));
            file.sync();
        });
    } catch (const std::exception& failure) {
        throw Error(ErrorKind::unavailable, failure.what());
    }
}

void SavedChats::restore(const std::string& name, const Json& conversation,
                         std::chrono::system_clock::time_point saved) const {
    save(name, conversation);
    std::filesystem::last_write_time(path_of(name), std::chrono::file_clock::from_sys(saved));
}

void SavedChats::check(const server::Field& conversation) {
    std::ignore = conversation["session"].string();
    std::ignore = conversation["document"].elements();
    for (const server::Field& message : conversation["messages"].elements()) {
        std::ignore = message["role"].string();
        if (message["content"].is_string()) continue;
        for (const server::Field& part : message["content"].elements())
            std::ignore = part["text"].string_or("");
    }
}

void SavedChats::remove(const std::string& name) const {
    std::error_code failure;
    if (fs::remove(path_of(name), failure)) return;
    if (failure && failure != std::errc::filename_too_long)
        throw Error(ErrorKind::unavailable,
                    fmt::format("cannot remove {}: {}", path_of(name).string(), failure.message()));
    throw Error(ErrorKind::not_found,
                fmt::format("there is no conversation {:?}: `reprise chats ls` lists them", name));
}

fs::path SavedChats::path_of(const std::string& name) const {
    return folder_ / (file_name_for(name) + ".json");
}

}  // namespace reprise::cli
