reprise_layer(USES api hub LIBRARIES CLI11::CLI11 nlohmann_json::nlohmann_json)
