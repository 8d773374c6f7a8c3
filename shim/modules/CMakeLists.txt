gpushim_layer(modules gpushim_launch)
