reprise_layer(USES kv LIBRARIES imported::ggml)
