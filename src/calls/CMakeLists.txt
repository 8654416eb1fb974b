reprise_layer(USES core jinja schema)
