gpushim_unit_tests(ptx_tests gpushim_ptx)
target_sources(ptx_tests PRIVATE support.cpp)
