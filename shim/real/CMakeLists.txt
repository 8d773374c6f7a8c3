gpushim_layer(real gpushim_base cuda_headers ${CMAKE_DL_LIBS})
gpushim_runs_before_libc(symbols.cpp loader.cpp)
