reprise_layer(USES core store remote LIBRARIES imported::iconv imported::zip LibXml2::LibXml2 ${CMAKE_DL_LIBS})
