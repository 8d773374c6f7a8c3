if(NOT BUILD_TESTING)
  return()
endif()

add_library(corpus STATIC corpus.cpp ../gpushim/common/device_code.cpp ../gpushim/common/progress.cpp)
gpushim_source(corpus)
target_include_directories(corpus PUBLIC .. ../gpushim)
target_link_libraries(corpus PUBLIC gpushim_toolchain Threads::Threads)

add_executable(lowering_table lowering_table.cpp)
gpushim_source(lowering_table)
target_link_libraries(lowering_table PRIVATE corpus nlohmann_json::nlohmann_json)

add_executable(lifting_table lifting_table.cpp)
gpushim_source(lifting_table)
target_link_libraries(lifting_table PRIVATE corpus gpushim_sass nlohmann_json::nlohmann_json)
