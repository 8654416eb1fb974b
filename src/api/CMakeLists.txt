reprise_layer(USES chat documents hub scheduler schema LIBRARIES imported::httplib imported::prometheus OpenSSL::SSL nlohmann_json::nlohmann_json)

# httplib's own queue of five connections overflows when clients arrive together.
target_compile_definitions(reprise_api PRIVATE CPPHTTPLIB_LISTEN_BACKLOG=1024 REPRISE_VERSION="${PROJECT_VERSION}")
