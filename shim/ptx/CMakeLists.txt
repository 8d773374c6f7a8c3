gpushim_layer(ptx gpushim_base)
