simgpu_part(simgpu_machine STATIC gpushim_base cuda_headers)
simgpu_enum_rows("${GPUSHIM_CUDA_INCLUDE}/cuda.h" "CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+"
  driver_statuses.inc)
target_include_directories(simgpu_machine PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
