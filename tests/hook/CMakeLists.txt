gpushim_program_tests()

add_executable(ways_in programs/ways_in.cpp)
target_link_libraries(ways_in PRIVATE simgpu_driver cuda_headers ${CMAKE_DL_LIBS})
