reprise_layer(USES model LIBRARIES CURL::libcurl OpenSSL::Crypto imported::ggml nlohmann_json::nlohmann_json)
