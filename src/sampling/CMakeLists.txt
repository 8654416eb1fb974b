reprise_layer(USES model LIBRARIES imported::llama)
