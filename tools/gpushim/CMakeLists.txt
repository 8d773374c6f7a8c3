# A release can name a static libarchive here, followed by the libraries that it needs.
find_path(ARCHIVE_INCLUDE_DIR archive.h REQUIRED)
find_library(GPUSHIM_ARCHIVE_LIBRARIES archive REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(gpushim ${sources})
gpushim_source(gpushim)
target_include_directories(gpushim PRIVATE .)
target_include_directories(gpushim SYSTEM PRIVATE "${ARCHIVE_INCLUDE_DIR}")
target_link_libraries(gpushim PRIVATE selftest_checks gpushim_pack nlohmann_json::nlohmann_json
                      Threads::Threads ${GPUSHIM_ARCHIVE_LIBRARIES} ${CMAKE_DL_LIBS})
set_target_properties(gpushim PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(gpushim gpushim_preload)
