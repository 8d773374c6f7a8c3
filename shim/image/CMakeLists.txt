gpushim_layer(image gpushim_ptx ${LZ4_LIBRARY} ${ZSTD_LIBRARY})
