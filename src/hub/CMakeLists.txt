reprise_layer(USES core LIBRARIES CURL::libcurl OpenSSL::Crypto imported::ggml nlohmann_json::nlohmann_json)
