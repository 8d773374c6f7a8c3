gpushim_layer(driver gpushim_pack)
