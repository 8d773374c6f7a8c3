gpushim_layer(driver gpushim_repair)
