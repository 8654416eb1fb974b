reprise_layer(USES core executor pages LIBRARIES imported::llama imported::mtmd imported::zlib)
