reprise_layer(USES core LIBRARIES nlohmann_json::nlohmann_json)
