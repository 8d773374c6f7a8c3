# Built here and carried to a machine with a GPU, so it may need nothing but glibc.
add_executable(gpu_instructions instructions.cpp instructions_device.cpp)
target_link_libraries(gpu_instructions PRIVATE
  instruction_cases gpushim_plan gpushim_ptx cuda_headers ${CMAKE_DL_LIBS})
target_compile_options(gpu_instructions PRIVATE -O0)
target_link_options(gpu_instructions PRIVATE -static-libstdc++ -static-libgcc)
set_target_properties(gpu_instructions PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/gpu-suite")
