reprise_layer(USES core executor pages tokenizer LIBRARIES imported::llama imported::mtmd imported::zlib)
