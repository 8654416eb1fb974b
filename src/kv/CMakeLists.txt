reprise_layer(USES kernels)
