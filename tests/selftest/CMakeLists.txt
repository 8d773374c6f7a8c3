# The command, linked once more around the mutation tests' seam. It looks for the shim beside itself.
add_executable(gpushim-broken broken_rule.cpp $<TARGET_OBJECTS:gpushim>)
target_link_libraries(gpushim-broken PRIVATE rulebook_seam $<TARGET_PROPERTY:gpushim,LINK_LIBRARIES>)
target_compile_options(gpushim-broken PRIVATE -O0)
set_target_properties(gpushim-broken PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

gpushim_program_tests(PLAIN)
set_tests_properties(selftest/test_every_gpu.py PROPERTIES LABELS exhaustive TIMEOUT 3600)
