#pragma once

#include <cstdint>
#include <span>

#include "server/request_context.h"
#include "server/http/http.h"

namespace reprise::server {

/// Answers a request on its own thread. What it throws becomes an error response.
using Handler = HttpResponse(const Backend& backend, const HttpRequest& request);

enum class Method : uint8_t { get, post, put, remove };

struct Route {
    enum class Kind : uint8_t {
        work,
        glance,  ///< It wakes the model, but does not keep it awake.
        status,  ///< It neither wakes the model nor keeps it awake, and says the same to every request.
        public_status,  ///< And it needs no key.
    };

    Method method;
    const char* path;  ///< A regular expression. Its group, if it has one, is the request's `id`.
    Handler* handler;
    bool takes_form = false;  ///< Whether its body may be a multipart form.
    Kind kind = Kind::work;
};

std::span<const Route> routes();

// status_routes.cpp
Handler get_health, get_props, get_models;

// native_routes.cpp
Handler post_completion, post_text_completion, post_infill, post_tokenize, post_detokenize;

// chat_routes.cpp
Handler post_chat_completion, post_chat_input_tokens, post_apply_template;
Handler post_response, post_response_input_tokens, post_message, post_message_count_tokens;

// embedding_routes.cpp
Handler post_embeddings, post_openai_embeddings, post_rerank;

// adapter_routes.cpp
Handler get_lora_adapters, post_lora_adapters;

// metrics_route.cpp
Handler get_metrics;

// cache_routes.cpp
Handler get_cache, delete_cache, post_cache_verify;

// page.cpp
Handler get_openapi;

// markdown_route.cpp
Handler post_markdown;

// slot_routes.cpp
Handler get_slots, post_slot;

// document_routes.cpp
Handler get_documents, get_document, put_document, post_document, delete_document;

// file_routes.cpp
Handler post_file, get_files, get_file, get_file_content, delete_file;

}  // namespace reprise::server
