add_library(ptx_test_support STATIC support.cpp)
target_include_directories(ptx_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ptx_test_support PUBLIC gpushim_ptx)
target_compile_options(ptx_test_support PRIVATE -O0)
target_compile_definitions(ptx_test_support PRIVATE
  GPUSHIM_DEPS="${GPUSHIM_DEPS}" GPUSHIM_SOURCE="${PROJECT_SOURCE_DIR}")

gpushim_unit_tests(ptx_tests ptx_test_support)
target_link_libraries(ptx_tests PRIVATE instruction_cases interp_test_device)

gpushim_add_subfolders()
