reprise_layer(USES core engine)
