reprise_layer(USES core kernels)
