add_library(lowering_simulation STATIC simulation.cpp
  mixed/compare.cpp mixed/frame.cpp mixed/generator.cpp mixed/products.cpp mixed/statements.cpp)
target_link_libraries(lowering_simulation PUBLIC
  instruction_cases ptx_test_support interp_test_device)
target_compile_options(lowering_simulation PRIVATE -O0)

add_executable(mixed_kernels mixed/main.cpp)
target_link_libraries(mixed_kernels PRIVATE lowering_simulation)
target_compile_options(mixed_kernels PRIVATE -O0)

gpushim_unit_tests(lowering_tests lowering_simulation cuda_headers)

# lockstep_test.cpp lowers what nvcc makes of lockstep_kernels.cu, with and without optimisation.
if(GPUSHIM_NVCC)
  foreach(flag O3 G)
    add_custom_command(OUTPUT lockstep-${flag}.ptx DEPENDS lockstep_kernels.cu
      COMMAND "${GPUSHIM_NVCC}" -std=c++17 -arch=sm_75 -ptx -${flag} -o lockstep-${flag}.ptx
              "${CMAKE_CURRENT_SOURCE_DIR}/lockstep_kernels.cu")
    target_sources(lowering_tests PRIVATE lockstep-${flag}.ptx)
  endforeach()
endif()
