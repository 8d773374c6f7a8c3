add_executable(bench_lowering lowering.cpp lowering_code.cpp lowering_time.cpp)
gpushim_source(bench_lowering)
target_link_libraries(bench_lowering PRIVATE corpus)
