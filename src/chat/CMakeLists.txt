reprise_layer(USES model LIBRARIES imported::icu nlohmann_json::nlohmann_json)
