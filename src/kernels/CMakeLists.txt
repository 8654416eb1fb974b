reprise_layer(USES core LIBRARIES hwy::hwy)
