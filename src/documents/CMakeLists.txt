reprise_layer(USES cache formats LIBRARIES imported::icu)
