reprise_layer(USES core)
