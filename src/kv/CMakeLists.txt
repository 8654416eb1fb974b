# It takes only constants and plain structs from the kernels, so the cache's tests need not build them.
reprise_layer(USES base)
