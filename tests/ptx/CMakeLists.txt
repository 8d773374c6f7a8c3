add_library(ptx_test_support STATIC support.cpp)
target_include_directories(ptx_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ptx_test_support PUBLIC gpushim_ptx)
target_compile_options(ptx_test_support PRIVATE -O0)
target_compile_definitions(ptx_test_support PRIVATE
  GPUSHIM_DEPS="${GPUSHIM_DEPS}" GPUSHIM_SOURCE="${PROJECT_SOURCE_DIR}")

gpushim_unit_tests(ptx_tests ptx_test_support)

# Apart, and without the rewriter or the interpreter, so that they can run on a GPU too.
add_library(matrix_cases STATIC
  matrix_cases.cpp matrix_cases_mma.cpp matrix_cases_wmma.cpp matrix_model.cpp)
target_include_directories(matrix_cases PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(matrix_cases PUBLIC gpushim_base)
target_compile_options(matrix_cases PRIVATE -O1)
set_target_properties(matrix_cases PROPERTIES UNITY_BUILD OFF)
target_link_libraries(ptx_tests PRIVATE matrix_cases interp_test_device)

gpushim_add_subfolders()
