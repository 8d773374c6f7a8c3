add_executable(write_kernels write_kernels.cpp)
gpushim_source(write_kernels)
target_link_libraries(write_kernels PRIVATE gpushim_blas)

gpushim_program_tests()
