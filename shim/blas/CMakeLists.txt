gpushim_layer(blas gpushim_driver)
