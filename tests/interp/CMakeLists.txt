add_library(interp_test_device STATIC device.cpp)
target_include_directories(interp_test_device PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(interp_test_device PUBLIC simgpu_interp GTest::gtest)
target_compile_options(interp_test_device PRIVATE -O0)

gpushim_unit_tests(interp_tests interp_test_device cuda_headers)

add_executable(unknown_instructions unknown_instructions.cpp)
target_link_libraries(unknown_instructions PRIVATE interp_test_device)
target_compile_options(unknown_instructions PRIVATE -O0)
