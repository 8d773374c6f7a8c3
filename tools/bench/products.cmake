add_executable(bench_products products.cpp products_loops.cpp)
gpushim_source(bench_products)
target_link_libraries(bench_products PRIVATE corpus)
