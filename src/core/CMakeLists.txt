reprise_layer(LIBRARIES OpenSSL::Crypto spdlog::spdlog Threads::Threads)
