reprise_layer(USES core store remote LIBRARIES imported::iconv)
