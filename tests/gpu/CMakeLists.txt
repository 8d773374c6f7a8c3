include(instructions.cmake)
gpushim_program_tests(PLAIN)
