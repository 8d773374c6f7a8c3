add_executable(bench_all_calls all_calls.cpp)
gpushim_source(bench_all_calls)
target_link_libraries(bench_all_calls PRIVATE idle_cuda Threads::Threads)
