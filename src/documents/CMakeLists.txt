reprise_layer(USES cache formats)
