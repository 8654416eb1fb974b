reprise_layer(USES formats LIBRARIES imported::icu imported::poppler imported::pugixml imported::zip LibXml2::LibXml2
                                     ${CMAKE_DL_LIBS})

# `reprise` looks for this program beside itself.
add_executable(reprise-extract main.cpp)
target_link_libraries(reprise-extract PRIVATE reprise_extractor)
target_precompile_headers(reprise-extract REUSE_FROM precompiled_standard)
add_dependencies(reprise reprise-extract)
