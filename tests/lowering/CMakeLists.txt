# Apart, and without the rewriter or the interpreter, so that they can run on a GPU too.
file(GLOB sources CONFIGURE_DEPENDS cases/*.cpp)
add_library(lowering_cases STATIC ${sources})
target_include_directories(lowering_cases PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(lowering_cases PUBLIC gpushim_base)
target_compile_options(lowering_cases PRIVATE -O0)
# These see every value of the exhaustive cases.
set_source_files_properties(cases/numbers.cpp cases/operation.cpp PROPERTIES COMPILE_OPTIONS -O1)

gpushim_unit_tests(lowering_tests lowering_cases gpushim_ptx interp_test_device cuda_headers)
target_sources(lowering_tests PRIVATE simulation.cpp ../ptx/support.cpp)
gpushim_program_tests()
