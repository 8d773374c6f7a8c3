gpushim_unit_tests(pack_tests gpushim_pack)
gpushim_program_tests()
