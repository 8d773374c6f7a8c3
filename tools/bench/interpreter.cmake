if(GPUSHIM_NVCC)
  add_custom_command(OUTPUT interpreter_kernels.ptx DEPENDS interpreter_kernels.cu
    COMMAND "${GPUSHIM_NVCC}" -std=c++17 -arch=sm_80 -ptx -o interpreter_kernels.ptx
            "${CMAKE_CURRENT_SOURCE_DIR}/interpreter_kernels.cu")
  add_executable(bench_interpreter interpreter.cpp interpreter_kernels.ptx)
  gpushim_source(bench_interpreter)
  target_link_libraries(bench_interpreter PRIVATE simgpu_interp)
endif()
