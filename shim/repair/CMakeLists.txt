gpushim_layer(repair gpushim_explain)
