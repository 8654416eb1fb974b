reprise_layer(USES core pages LIBRARIES imported::sqlite imported::xxhash)
