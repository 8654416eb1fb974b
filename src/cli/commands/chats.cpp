// `reprise chats`: the conversations that `chat` has saved.

#include <cstdlib>
#include <format>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/client/connection.h"
#include "cli/exit_status.h"
#include "cli/commands/saved_chats.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {

int list_chats(const Options& options) {
    const std::vector<Sessions::Listed> chats =
        Sessions(options.runtime.store, tenant_of(options.client)).list();
    if (options.client.json) {
        Json data = Json::array();
        for (const auto& [name, bytes, updated_at] : chats)
            data.push_back({{"name", name}, {"bytes", bytes}, {"updated_at", updated_at}});
        print_line(api::to_text({{"object", "list"}, {"data", std::move(data)}}));
    } else if (chats.empty()) {
        remark("There are no saved conversations. `reprise chat` starts one.");
    } else {
        print_line(std::format("{:>9}  {:<16}  {}", "SIZE", "UPDATED", "NAME"), Tone::bold);
        for (const auto& [name, bytes, updated_at] : chats)
            print_line(std::format("{:>9}  {:<16}  {}", size_text(bytes), time_text(updated_at), name));
    }
    return EXIT_SUCCESS;
}

int remove_chats(const Options& options) {
    const Sessions sessions(options.runtime.store, tenant_of(options.client));
    return for_each_named(options.arguments, [&](const std::string& name) {
        sessions.remove(name);
        print_line(options.client.json ? api::to_text({{"name", name}, {"deleted", true}})
                                       : "deleted   " + name);
    });
}

}  // namespace reprise::cli
