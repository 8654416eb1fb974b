reprise_import(iconv iconv.h iconv)
reprise_layer(USES core store LIBRARIES imported::iconv)
