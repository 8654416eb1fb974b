reprise_layer(USES core tokenizer LIBRARIES CURL::libcurl OpenSSL::Crypto imported::ggml nlohmann_json::nlohmann_json)
