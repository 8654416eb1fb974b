reprise_layer(USES cache engine)
