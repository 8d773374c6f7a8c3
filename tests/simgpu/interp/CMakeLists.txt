add_library(interp_test_device STATIC device.cpp)
target_include_directories(interp_test_device PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(interp_test_device PUBLIC simgpu_interp GTest::gtest)
target_compile_options(interp_test_device PRIVATE -O0)

gpushim_unit_tests(interp_tests interp_test_device cuda_headers)

add_executable(unknown_instructions unknown_instructions.cpp)
target_link_libraries(unknown_instructions PRIVATE interp_test_device)
target_compile_options(unknown_instructions PRIVATE -O0)

# compiled_test.cpp runs what nvcc makes of kernels.cu, with and without optimisation.
if(GPUSHIM_NVCC)
  foreach(flag O3 G)
    add_custom_command(OUTPUT kernels-${flag}.ptx DEPENDS kernels.cu
      COMMAND "${GPUSHIM_NVCC}" -std=c++17 -arch=sm_90 -ptx -${flag} -o kernels-${flag}.ptx
              "${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu")
    target_sources(interp_tests PRIVATE kernels-${flag}.ptx)
  endforeach()
endif()
