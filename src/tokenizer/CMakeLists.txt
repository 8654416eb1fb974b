reprise_layer(USES core LIBRARIES imported::icu nlohmann_json::nlohmann_json)
