#include "server/routes.h"

#include <array>

namespace reprise::server {

std::span<const Route> routes() {
    using enum Method;
    static constexpr auto kRoutes = std::to_array<Route>({
        {get, "(?:/v1)?/health", get_health, /*takes_form=*/false, /*needs_key=*/false},
        {get, "(?:/v1)?/props", get_props},
        {get, "(?:/v1)?/models", get_models, /*takes_form=*/false, /*needs_key=*/false},
        {post, "/models", post_models},
        {remove, "/models", delete_models},
        {post, "/models/load", post_models_load},
        {post, "/models/unload", post_models_unload},
        {get, "/models/sse", get_model_events},
        {get, "(?:/v1)?/models/(.+)", get_model, /*takes_form=*/false, /*needs_key=*/false},
        {post, "/completions?", post_completion},
        {post, "/v1/completions", post_text_completion},
        {post, "/infill", post_infill},
        {post, "/tokenize", post_tokenize},
        {post, "/detokenize", post_detokenize},
        {post, "(?:/v1)?/chat/completions", post_chat_completion},
        {post, "(?:/v1)?/chat/completions/input_tokens", post_chat_input_tokens},
        {post, "(?:/v1)?/responses", post_response},
        {post, "(?:/v1)?/responses/input_tokens", post_response_input_tokens},
        {post, "(?:/v1)?/messages", post_message},
        {post, "(?:/v1)?/messages/count_tokens", post_message_count_tokens},
        {post, "/apply-template", post_apply_template},
        {post, "/v1/each", post_each},
        {post, "/csv", post_csv},
        {post, "/embeddings?", post_embeddings},
        {post, "/v1/embeddings", post_openai_embeddings},
        {post, "(?:/v1)?/rerank(?:ing)?", post_rerank},
        {get, "/lora-adapters", get_lora_adapters},
        {post, "/lora-adapters", post_lora_adapters},
        {get, "/metrics", get_metrics},
        {get, "/cache", get_cache},
        {remove, "/cache", delete_cache},
        {post, "/cache/verify", post_cache_verify},
        {get, "/openapi\\.json", get_openapi, /*takes_form=*/false, /*needs_key=*/false},
        {post, "/markdown", post_markdown},
        {get, "/slots", get_slots},
        {post, "/slots/([^/]+)", post_slot},
        {get, "/v1/documents/?", get_documents},
        {post, "/v1/documents/?", post_documents},
        {get, "/v1/documents/(.+)", get_document},
        // Any id matches, so that the route can say why one is wrong.
        {put, R"(/v1/documents/([\s\S]*))", put_document, /*takes_form=*/true},
        {post, "/v1/documents/(.+)", post_document},
        {remove, "/v1/documents/(.+)", delete_document},
        {post, "/v1/files/?", post_file, /*takes_form=*/true},
        {get, "/v1/files/?", get_files},
        {get, "/v1/files/(.+)/content", get_file_content},
        {get, "/v1/files/(.+)", get_file},
        {remove, "/v1/files/(.+)", delete_file},
        {post, "/v1/search", post_search},
        {post, "/v1/vector_stores/?", post_vector_stores},
        {get, "/v1/vector_stores/?", get_vector_stores},
        {get, "/v1/vector_stores/([^/]+)", get_vector_store},
        {post, "/v1/vector_stores/([^/]+)", post_vector_store},
        {remove, "/v1/vector_stores/([^/]+)", delete_vector_store},
        {post, "/v1/vector_stores/([^/]+)/search", post_vector_store_search},
        {post, "/v1/vector_stores/([^/]+)/files/?", post_vector_store_files},
        {get, "/v1/vector_stores/([^/]+)/files/?", get_vector_store_files},
        {get, "/v1/vector_stores/([^/]+)/files/(.+)/content", get_vector_store_file_content},
        {get, "/v1/vector_stores/([^/]+)/files/(.+)", get_vector_store_file},
        {post, "/v1/vector_stores/([^/]+)/files/(.+)", post_vector_store_file},
        {remove, "/v1/vector_stores/([^/]+)/files/(.+)", delete_vector_store_file},
        {post, "/v1/vector_stores/([^/]+)/file_batches/?", post_file_batches},
        {get, "/v1/vector_stores/([^/]+)/file_batches/([^/]+)", get_file_batch},
        {get, "/v1/vector_stores/([^/]+)/file_batches/([^/]+)/files", get_vector_store_files},
        // A batch is complete when it is made, so there is nothing to cancel.
        {post, "/v1/vector_stores/([^/]+)/file_batches/([^/]+)/cancel", get_file_batch},
    });
    return kRoutes;
}

}  // namespace reprise::server
