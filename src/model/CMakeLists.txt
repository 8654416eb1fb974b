reprise_layer(USES executor LIBRARIES imported::icu imported::lcms imported::llama imported::magick imported::mtmd
                                      imported::webp imported::zlib nlohmann_json::nlohmann_json)

# GraphicsMagick's headers define macros with names such as Tokenizer.
set_source_files_properties(vision/image_decoder.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
