reprise_layer(USES core store remote LIBRARIES imported::iconv imported::xml imported::zip ${CMAKE_DL_LIBS})
