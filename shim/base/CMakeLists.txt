gpushim_layer(base)
