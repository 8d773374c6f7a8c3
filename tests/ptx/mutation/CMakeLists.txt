set(rulebook_find _ZN7gpushim3ptx8Rulebook4findERKNS0_9StatementE)
add_library(rulebook_seam OBJECT seam.cpp)
target_link_libraries(rulebook_seam PUBLIC gpushim_ptx -Wl,--wrap=${rulebook_find})
target_compile_definitions(rulebook_seam PRIVATE RULEBOOK_FIND="${rulebook_find}")
target_compile_options(rulebook_seam PRIVATE -O0)

# The ordinary tests of the rewriter, linked once more around that seam.
add_executable(mutants main.cpp $<TARGET_OBJECTS:ptx_tests> $<TARGET_OBJECTS:lowering_tests>)
target_link_libraries(mutants PRIVATE rulebook_seam lowering_simulation GTest::gmock)
target_compile_options(mutants PRIVATE -O0)
