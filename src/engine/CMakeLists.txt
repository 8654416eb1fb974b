reprise_layer(USES sampling LIBRARIES imported::llama)
