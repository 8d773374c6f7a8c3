# The ordinary tests of the rewriter, linked once more around a seam.
set(rulebook_find _ZN7gpushim3ptx8Rulebook4findERKNS0_9StatementE)
add_executable(mutants main.cpp seam.cpp $<TARGET_OBJECTS:ptx_tests> $<TARGET_OBJECTS:lowering_tests>)
target_link_libraries(mutants PRIVATE lowering_simulation GTest::gmock -Wl,--wrap=${rulebook_find})
target_compile_definitions(mutants PRIVATE RULEBOOK_FIND="${rulebook_find}")
target_compile_options(mutants PRIVATE -O0)
