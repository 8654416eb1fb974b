#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "app/search_service.h"
#include "documents/document_store.h"
#include "documents/search/vector_stores.h"
#include "server/http/json.h"

// The objects of OpenAI's vector stores, read and written.
namespace reprise::server {

/// Reads `max_num_results`, `filters` and `ranking_options`, of a search or of a `file_search` tool.
app::VectorStoreQuery read_vector_store_query(const Field& body);

/// Changes the settings of `store` that `body` gives: `name`, `description`, `metadata` and `expires_after`.
void read_vector_store_settings(const Field& body, documents::VectorStore& store);

/// An object of strings, numbers and booleans. If it is absent, an empty one.
documents::Attributes read_attributes(const Field& field);

Json attributes_json(const documents::Attributes& attributes);
Json vector_store_json(const documents::VectorStore& store);
Json vector_store_file_json(const documents::VectorStoreFile& file, std::string_view store);
Json file_counts_json(size_t count);

/// An array of the tenant's stores, each with its `files`.
Json export_vector_stores(documents::DocumentStore& documents, const std::string& tenant);

/// Stores an element of such an array under its own id, and returns it as vector_store_json() does. A file
/// that is not stored is left out.
Json import_vector_store(documents::DocumentStore& documents, const std::string& tenant,
                         const Field& exported);

}  // namespace reprise::server
