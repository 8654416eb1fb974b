reprise_layer(USES cache LIBRARIES imported::iconv imported::zip LibXml2::LibXml2 ${CMAKE_DL_LIBS})
