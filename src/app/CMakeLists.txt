reprise_layer(USES chat documents hub scheduler)
