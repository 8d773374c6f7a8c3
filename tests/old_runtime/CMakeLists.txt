gpushim_program_tests()
