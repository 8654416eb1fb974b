// `reprise chats`: the conversations that `chat` has saved.

#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "cli/client/connection.h"
#include "cli/commands/commands.h"
#include "cli/commands/saved_chats.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {

int list_chats(const Options& options) {
    const std::vector<SavedChats::Listed> chats =
        SavedChats(options.runtime.store, tenant_of(options.client)).list();
    if (options.client.json) {
        Json data = Json::array();
        for (const auto& [name, bytes, updated_at] : chats)
            data.push_back({{"name", name}, {"bytes", bytes}, {"updated_at", updated_at}});
        print_line(server::to_text({{"object", "list"}, {"data", std::move(data)}}));
    } else if (chats.empty()) {
        remark("There are no saved conversations. `reprise chat` starts one.");
    } else {
        print_line(fmt::format("{:>9}  {:<16}  {}", "SIZE", "UPDATED", "NAME"), TextStyle::bold);
        for (const auto& [name, bytes, updated_at] : chats)
            print_line(fmt::format("{:>9}  {:<16}  {}", size_text(bytes), time_text(updated_at), name));
    }
    return EXIT_SUCCESS;
}

int remove_chats(const Options& options) {
    const SavedChats sessions(options.runtime.store, tenant_of(options.client));
    return for_each_named(options.arguments, [&](const std::string& name) {
        sessions.remove(name);
        print_line(options.client.json ? server::to_text({{"name", name}, {"deleted", true}})
                                       : "deleted   " + name);
    });
}

}  // namespace reprise::cli
