reprise_layer(USES app LIBRARIES imported::cmark imported::httplib imported::prometheus imported::zlib
                                 OpenSSL::SSL nlohmann_json::nlohmann_json)

# httplib's own queue of five connections overflows when clients arrive together.
target_compile_definitions(reprise_server PRIVATE CPPHTTPLIB_LISTEN_BACKLOG=1024 REPRISE_VERSION="${PROJECT_VERSION}")

file(GLOB page CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*)
list(FILTER page INCLUDE REGEX "\\.(html|css|js|svg)$")
reprise_embed(reprise_server ${page} ${PROJECT_SOURCE_DIR}/docs/openapi.json)

# httplib is most of this file's compile time, and no other file needs it.
set_source_files_properties(http/server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
