reprise_layer(USES core store)
