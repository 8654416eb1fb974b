reprise_layer(USES base LIBRARIES imported::icu)
