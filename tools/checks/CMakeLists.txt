# What `gpushim selftest` runs on the GPU. Its time goes to the driver, so it is not optimised.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(selftest_checks STATIC ${sources})
gpushim_source(selftest_checks)
target_link_libraries(selftest_checks PUBLIC instruction_cases gpushim_toolchain)
target_compile_options(selftest_checks PRIVATE -O0)
