reprise_layer(USES executor LIBRARIES imported::icu imported::llama imported::mtmd imported::png
                                      imported::turbojpeg imported::zlib nlohmann_json::nlohmann_json)
