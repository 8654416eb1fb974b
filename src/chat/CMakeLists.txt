reprise_layer(USES sampling LIBRARIES imported::icu nlohmann_json::nlohmann_json)
