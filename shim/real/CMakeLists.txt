gpushim_layer(real gpushim_base cuda_headers ${CMAKE_DL_LIBS})
# The first dlsym may come from a sanitizer's start-up, when libc's string functions cannot be called.
set_source_files_properties(symbols.cpp loader.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin)
