# A kernel and a model for each replaced instruction. They know neither the rewriter nor what runs
# them: the unit tests give them to the interpreter, and `gpushim selftest` to a GPU.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(instruction_cases STATIC ${sources})
target_include_directories(instruction_cases PUBLIC "${PROJECT_SOURCE_DIR}/tools")
target_link_libraries(instruction_cases PUBLIC gpushim_base)
target_compile_options(instruction_cases PRIVATE -O0)
# These see every value of the exhaustive cases. A file with options of its own is compiled apart.
file(GLOB busy matrix_*.cpp numbers.cpp operation.cpp)
set_source_files_properties(${busy} PROPERTIES COMPILE_OPTIONS -O1)
