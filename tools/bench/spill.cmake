add_executable(bench_spill spill.cpp)
gpushim_source(bench_spill)
target_link_libraries(bench_spill PRIVATE corpus)
