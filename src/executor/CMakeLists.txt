reprise_layer(USES core kernels pages LIBRARIES imported::ggml)
