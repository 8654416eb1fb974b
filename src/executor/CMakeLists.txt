reprise_layer(USES kernels kv LIBRARIES imported::ggml)
