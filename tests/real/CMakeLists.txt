gpushim_program_tests(PLAIN)
get_directory_property(tests TESTS)
foreach(test IN LISTS tests)
  # The longest tests, so they start first.
  set_tests_properties(${test} PROPERTIES LABELS real COST 100 TIMEOUT 1800)
endforeach()
