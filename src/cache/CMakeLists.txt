reprise_layer(USES core pages)
