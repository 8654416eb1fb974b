#pragma once

#include <cstdint>
#include <span>

#include "server/http/http.h"
#include "server/request_context.h"

namespace reprise::server {

enum class Method : uint8_t { get, post, put, remove };

struct Route {
    Method method;
    const char* path;  ///< A regular expression. Its groups are the request's `id` and `inner_id`.
    Handler* handler;
    bool takes_form = false;  ///< Whether its body may be a multipart form.
    bool needs_key = true;    ///< If the server has API keys.
};

std::span<const Route> routes();

// llamacpp/status_routes.cpp
Handler get_health, get_props;

// llamacpp/model_routes.cpp, llamacpp/model_events.cpp
Handler get_models, get_model, post_models, delete_models, post_models_load, post_models_unload,
    get_model_events;

// llamacpp/completion_routes.cpp
Handler post_completion, post_text_completion, post_infill, post_tokenize, post_detokenize;

// chat_routes.cpp
Handler post_chat_completion, post_chat_input_tokens, post_apply_template;
Handler post_response, post_response_input_tokens, post_message, post_message_count_tokens;

// openai/stored_responses.cpp
Handler get_response, get_response_input_items, delete_response;

namespace ollama {
Handler post_chat, post_generate, post_embed, post_embeddings;  // ollama/inference_routes.cpp
Handler get_version, get_tags, get_ps, post_show;               // ollama/catalog_routes.cpp
Handler post_pull, delete_model;                                // ollama/download_routes.cpp
}  // namespace ollama

// each/each_route.cpp, each/csv.cpp
Handler post_each, post_csv;

// embedding_routes.cpp
Handler post_embeddings, post_openai_embeddings, post_rerank;

// llamacpp/adapter_routes.cpp
Handler get_lora_adapters, post_lora_adapters;

// admin/metrics_route.cpp
Handler get_metrics;

// admin/cache_routes.cpp
Handler get_cache, delete_cache, post_cache_verify;

// page/page.cpp
Handler get_openapi;

// page/markdown_route.cpp
Handler post_markdown;

// llamacpp/slot_routes.cpp
Handler get_slots, post_slot;

// documents/document_routes.cpp
Handler get_documents, post_documents, get_document, put_document, post_document, delete_document;

// documents/file_routes.cpp
Handler post_file, get_files, get_file, get_file_content, delete_file;

// documents/search_route.cpp
Handler post_search;

// documents/vector_store_routes.cpp
Handler post_vector_stores, get_vector_stores, get_vector_store, post_vector_store, delete_vector_store;
Handler post_vector_store_search, post_vector_store_files, get_vector_store_files, get_vector_store_file;
Handler post_vector_store_file, delete_vector_store_file, get_vector_store_file_content;
Handler post_file_batches, get_file_batch;

}  // namespace reprise::server
