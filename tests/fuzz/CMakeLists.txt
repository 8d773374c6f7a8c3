add_library(fuzz_targets STATIC entry.cpp images.cpp ptx.cpp sass.cpp)
target_link_libraries(fuzz_targets PUBLIC gpushim_plan gpushim_sass)
target_compile_options(fuzz_targets PRIVATE -O0)

# In the build that tools/fuzz/run configures. libFuzzer brings main().
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz $<TARGET_OBJECTS:fuzz_targets>)
  target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()

add_executable(seed_writer seed_writer.cpp)
target_link_libraries(seed_writer PRIVATE ptx_test_support instruction_cases)
target_compile_options(seed_writer PRIVATE -O0)
