reprise_layer(USES model LIBRARIES OpenSSL::Crypto imported::ggml nlohmann_json::nlohmann_json)
