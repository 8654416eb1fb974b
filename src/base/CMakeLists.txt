reprise_layer(LIBRARIES CURL::libcurl OpenSSL::Crypto imported::sqlite spdlog::spdlog Threads::Threads)
target_link_libraries(reprise_base PUBLIC fmt::fmt)
