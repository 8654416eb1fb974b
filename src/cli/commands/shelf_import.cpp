// `reprise doc import`.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/os/env.h"
#include "cli/client/reply_reader.h"
#include "cli/commands/commands.h"
#include "cli/commands/ingest.h"
#include "cli/commands/inputs.h"
#include "cli/commands/saved_chats.h"
#include "cli/commands/shelf_format.h"
#include "cli/signals.h"
#include "cli/terminal/terminal.h"
#include "server/documents/document_export.h"

namespace reprise::cli {
namespace {

/// Takes in an export line by line. A line that is damaged is reported, and costs only what it held.
class ShelfImport {
public:
    ShelfImport(const Options& options, std::string name)
        : options_(options),
          name_(std::move(name)),
          ingest_(options),
          chats_(options.runtime.store, tenant_of(options.client)) {}

    int run(std::istream& input) {
        read_header(input);
        ingest_.client();  // From here on, stop signals are caught.
        const InterruptibleReads interruptible;
        for (std::string line; std::getline(input, line);) {
            require_not_stopped();
            if (line.find_first_not_of(" \t\r") != std::string::npos) take_line(line);
        }
        require_not_stopped();
        if (input.bad()) throw IoError("read", name_, errno);
        if (!has_ended_) {
            ingest_.report_failure(
                name_, {ErrorKind::invalid,
                        fmt::format("{} is cut short, so only a part of the shelf is imported", name_)});
        }
        ingest_.prefill();
        const int status = ingest_.finish();
        if (counts_.chats + counts_.vector_stores > 0) {
            remark(fmt::format("{} {} and {}.", options_.client.is_dry_run ? "It also has" : "Also imported",
                               counted(counts_.chats, "chat"),
                               counted(counts_.vector_stores, "vector store")));
        }
        return status;
    }

private:
    /// Reads little, as the file may be anything.
    void read_header(std::istream& input) const {
        std::string line(1024, '\0');
        input.getline(line.data(), std::ssize(line));
        const Json header = Json::parse(line.c_str(), nullptr, /*allow_exceptions=*/false);
        if (!header.is_object() || header.value("object", Json()) != kShelfObject) {
            throw Error(ErrorKind::invalid,
                        fmt::format("{} is not a file as `reprise doc export` writes it: unpack it if it is "
                                    "compressed, or use `reprise doc add` for a document",
                                    name_));
        }
        if (server::Field(header)["format"].integer(1) > kShelfFormat)
            throw Error(ErrorKind::unsupported,
                        fmt::format("{} was written by a newer Reprise: upgrade", name_));
    }

    void take_line(const std::string& line) try {
        ++lines_;
        const Json json = server::parse_body(line);
        const server::Field fields(json);
        const std::string object = fields["object"].string();
        if (object == "document") {
            ingest_.restore(server::read_export(fields));
        } else if (object == "vector_store") {
            take_vector_store(json);
        } else if (object == "chat") {
            take_chat(json);
        } else if (object == kShelfEndObject) {
            has_ended_ = true;
            if (fields["lines"].integer(0) != lines_ - 1)
                fields["lines"].refuse("is not the number of lines above, so some are lost");
        } else {
            fields["object"].refuse("is of no kind that an export holds");
        }
    } catch (const Error& flaw) {
        if (flaw.kind() != ErrorKind::invalid) throw;
        ingest_.report_failure(name_,
                               {flaw.kind(), fmt::format("{}, line {}: {}", name_, lines_ + 1, flaw.what())});
    }

    void take_vector_store(const Json& line) {
        const std::string id = server::Field(line)["id"].string();
        if (!vector_stores_) vector_stores_ = ingest_.client().export_vector_stores();
        const auto present =
            std::ranges::find_if(*vector_stores_, [&](const Json& store) { return store.at("id") == id; });
        if (present == vector_stores_->end() || options_.client.forces) {
            if (!options_.client.is_dry_run) ingest_.client().import_vector_store(line);
        } else if (present->at("files") != line.value("files", Json())) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("the vector store {:?} has other files here: replace it with --force", id));
        }
        ++counts_.vector_stores;
    }

    void take_chat(const Json& line) {
        const server::Field fields(line);
        const std::string name = fields["name"].string();
        // The chats come oldest first, and the line's number keeps that order within a second.
        const auto saved = std::chrono::sys_seconds(std::chrono::seconds(
                               fields["updated_at"].integer(0, std::numeric_limits<uint32_t>::max()))) +
                           std::chrono::microseconds(lines_ % 1'000'000);
        SavedChats::check(fields["request"]);
        const Json present = options_.client.forces ? Json() : chats_.load(name);
        if (!present.is_null() && present != line["request"]) {
            throw Error(ErrorKind::invalid,
                        fmt::format("the chat {:?} has other turns here: replace it with --force", name));
        }
        if (present.is_null() && !options_.client.is_dry_run) chats_.restore(name, line["request"], saved);
        ++counts_.chats;
    }

    const Options& options_;
    std::string name_;
    Ingest ingest_;
    SavedChats chats_;
    std::optional<Json> vector_stores_;  ///< Those that the shelf had before.
    ShelfCounts counts_;
    int64_t lines_ = 0;  ///< After the first.
    bool has_ended_ = false;
};

}  // namespace

int import_shelf(const Options& options) {
    const std::string path = options.arguments.empty() ? kStandardInput : options.arguments.front();
    if (path == kStandardInput) {
        if (isatty(STDIN_FILENO) != 0)
            throw Error(ErrorKind::invalid, "give the FILE to import, or send it on a pipe");
        return ShelfImport(options, "the input").run(std::cin);
    }
    std::ifstream file(path, std::ios::binary);
    if (!file) throw IoError("read", path, errno);
    return ShelfImport(options, path).run(file);
}

}  // namespace reprise::cli
