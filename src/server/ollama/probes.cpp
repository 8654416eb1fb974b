#include "server/ollama/probes.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/strings.h"
#include "server/http/errors.h"

namespace reprise::server::ollama {
namespace {

constexpr std::string_view kInsteadOfCreate =
    "put the GGUF file in --models-dir, or give it settings in --models-preset. A model that Ollama's own "
    "server has created is served in place";
constexpr std::string_view kNoAccount = "this server has nothing to do with Ollama's online service";

constexpr auto kUnserved = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/api/create", kInsteadOfCreate},
    {"/api/blobs", kInsteadOfCreate},
    {"/api/copy", "give the model another name with `alias` in --models-preset"},
    {"/api/push", kNoAccount},
    {"/api/me", kNoAccount},
    {"/api/signout", kNoAccount},
});

}  // namespace

bool wants_greeting(const HttpRequest& request) {
    const std::string_view accepted = request.header("accept");
    if (request.id.size() > 1 || accepted.contains("text/html")) return false;
    // A client that accepts anything gets the page, as from `llama-server`, unless it shows itself.
    return accepted.starts_with("application/json") || accepted.starts_with("text/plain") ||
           in_lower_case(request.header("user-agent")).contains("ollama") ||
           request.header("host").ends_with(":11434");
}

HttpResponse greeting() {
    return {.json = "Ollama is running", .content_type = "text/plain; charset=utf-8"};
}

std::optional<HttpResponse> refuse_unserved(std::string_view path) {
    const std::string_view route = path.substr(0, path.find('/', std::string_view("/api/").size()));
    for (const auto& [name, advice] : kUnserved) {
        if (route == name)
            return error_response(501, fmt::format("Reprise does not serve {}: {}", name, advice),
                                  ErrorStyle::ollama);
    }
    return std::nullopt;
}

}  // namespace reprise::server::ollama
