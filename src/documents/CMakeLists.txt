reprise_layer(USES core store LIBRARIES imported::iconv)
