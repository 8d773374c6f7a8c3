gpushim_layer(blas gpushim_calls)
