reprise_layer(USES calls core engine jinja)
