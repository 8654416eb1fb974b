reprise_layer(USES api documents hub store LIBRARIES CURL::libcurl nlohmann_json::nlohmann_json)
