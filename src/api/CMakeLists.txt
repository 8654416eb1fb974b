reprise_layer(USES chat documents scheduler LIBRARIES imported::httplib nlohmann_json::nlohmann_json)
