gpushim_program_tests()
gpushim_add_subfolders()
