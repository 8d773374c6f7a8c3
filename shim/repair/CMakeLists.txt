gpushim_layer(repair gpushim_trace)
