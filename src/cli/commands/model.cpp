// `reprise model`: the models of this machine, or of a server.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "app/models/model_names.h"
#include "base/strings.h"
#include "cli/client/model_client.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

using server::Json;

Json member_at(const Json& model, const char* pointer, const Json& absent) {
    return model.value(Json::json_pointer(pointer), absent);
}

std::string disk_text(const Json& model, const char* part) {
    const uint64_t bytes = model.value("disk", Json::object()).value(part, 0UZ);
    return bytes == 0 ? "-" : size_text(bytes);
}

std::string model_status_text(const Json& model) {
    const Json& status = model.at("status");
    return status.value("failed", false) ? "failed" : status.at("value").get<std::string>();
}

std::string listed_text(const Json& names) {
    return joined(names.get<std::vector<std::string>>(), ", ");
}

void print_list_json(Json models) {
    print_line(server::to_text({{"object", "list"}, {"data", std::move(models)}}));
}

/// Lines that say why some cannot be loaded. Those of the presets have been logged already.
void remark_on_failures(const Json& models, const Options& options) {
    for (const Json& model : models) {
        const std::string reason = member_at(model, "/status/error", "");
        if (reason.empty() || (options.client.url.empty() && model.at("source") != "ollama")) continue;
        remark(fmt::format("{} cannot be loaded: {}", model.at("id").get<std::string>(), reason));
    }
}

void print_fact(std::string_view label, std::string_view value) {
    if (value.empty() || value == "0" || value == "-") return;
    print(fmt::format("{:<16}", label), TextStyle::bold);
    print_line(value);
}

}  // namespace

int list_models(const Options& options) {
    Json models = make_model_client(options)->list();
    if (options.client.json) {
        print_list_json(std::move(models));
    } else if (models.empty()) {
        remark("There are no models. `reprise model pull OWNER/REPO` downloads one.");
    } else {
        constexpr std::string_view kRow = "{:>9}  {:>9}  {:>9}  {:>9}  {:<12}  {}";
        print_line(fmt::format(kRow, "SIZE", "IMPORT", "WEIGHTS", "STATE", "SOURCE", "NAME"),
                   TextStyle::bold);
        for (const Json& model : models) {
            print_line(fmt::format(kRow, disk_text(model, "files"), disk_text(model, "import"),
                                   disk_text(model, "weights"), disk_text(model, "state"),
                                   model.value("source", "command_line"), model.at("id").get<std::string>()));
        }
        remark_on_failures(models, options);
    }
    return EXIT_SUCCESS;
}

int list_loaded_models(const Options& options) {
    Json models = Json::array();
    for (const Json& model : make_model_client(options)->list()) {
        if (model.at("status").at("value") != "unloaded") models.push_back(model);
    }
    if (options.client.json) {
        print_list_json(std::move(models));
    } else if (models.empty()) {
        remark("No model is loaded.");
    } else {
        constexpr std::string_view kRow = "{:<11}  {:>7}  {:>9}  {:<16}  {}";
        print_line(fmt::format(kRow, "STATUS", "CONTEXT", "STATE", "UNTIL", "NAME"), TextStyle::bold);
        for (const Json& model : models) {
            const Json context = member_at(model, "/meta/n_ctx", nullptr);
            const Json until = member_at(model, "/status/expires_at", nullptr);
            print_line(fmt::format(kRow, model_status_text(model), context.is_null() ? "-" : context.dump(),
                                   disk_text(model, "state"), until.is_null() ? "-" : time_text(until),
                                   model.at("id").get<std::string>()));
        }
    }
    return EXIT_SUCCESS;
}

int show_model(const Options& options) {
    const std::string& name = options.arguments.front();
    const Json models = make_model_client(options)->list();
    const auto is_name = [&](const Json& other) {
        return in_lower_case(app::plain_name(other.get_ref<const std::string&>())) ==
               in_lower_case(app::plain_name(name));
    };
    auto found = std::ranges::find_if(models, [&](const Json& model) { return model.at("id") == name; });
    if (found == models.end()) {
        found = std::ranges::find_if(models, [&](const Json& model) {
            return is_name(model.at("id")) || std::ranges::any_of(model.at("aliases"), is_name);
        });
    }
    if (found == models.end())
        throw Error(ErrorKind::not_found,
                    fmt::format("there is no model {:?}: `reprise model ls` lists them", name));
    const Json& model = *found;
    if (options.client.json) {
        print_line(server::to_text(model));
        return EXIT_SUCCESS;
    }
    const Json details = model.value("details", Json::object());
    print_fact("Name", model.at("id").get<std::string>());
    print_fact("Aliases", listed_text(model.at("aliases")));
    print_fact("Source", model.value("source", ""));
    print_fact("Path", model.value("path", ""));
    print_fact("Status", model_status_text(model));
    print_fact("Error", model.at("status").value("error", ""));
    print_fact("Capabilities", listed_text(model.value("capabilities", Json::array())));
    print_fact("Architecture", details.value("architecture", ""));
    print_fact("Parameters", details.value("parameter_size", ""));
    print_fact("Quantization", details.value("quantization", ""));
    print_fact("Trained context", std::to_string(details.value("context_length", 0UZ)));
    print_fact("Embedding size", std::to_string(details.value("embedding_length", 0UZ)));
    print_fact("Size", disk_text(model, "files"));
    print_fact("Import", disk_text(model, "import"));
    print_fact("Packed weights", disk_text(model, "weights"));
    print_fact("Cached state", disk_text(model, "state"));
    return EXIT_SUCCESS;
}

int pull_models(const Options& options) {
    const std::unique_ptr<ModelClient> client = make_model_client(options);
    return for_each_named(options.arguments, [&](const std::string& name) {
        ProgressBar bar(ProgressBar::Unit::bytes);
        const bool has_bar = isatty(STDERR_FILENO) != 0;
        std::string last_line;
        const std::string listed_as =
            client->pull(std::string(app::plain_name(name)), [&](const hub::HubProgress& progress) {
                bar.update(progress.activity, progress.done, progress.total);
                // A log gets a line for each tenth.
                const uint64_t tenths = 10 * progress.done / std::max(progress.total, 1UZ);
                const std::string line =
                    fmt::format("{}: {}% of {}", progress.activity, 10 * tenths, size_text(progress.total));
                if (!has_bar && std::exchange(last_line, line) != line) remark(line);
            });
        bar.clear();
        print_line(options.client.json ? server::to_text({{"id", listed_as}}) : "pulled    " + listed_as);
    });
}

int remove_models(const Options& options) {
    const std::unique_ptr<ModelClient> client = make_model_client(options);
    return for_each_named(options.arguments, [&](const std::string& name) {
        client->remove(name.starts_with("hf.co/") ? std::string(app::plain_name(name)) : name);
        print_line(options.client.json ? server::to_text({{"id", name}, {"deleted", true}})
                                       : "removed   " + name);
    });
}

}  // namespace reprise::cli
