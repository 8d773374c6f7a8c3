# A second idle driver, in a folder of its own, and a pack for it.
set(folder "${CMAKE_CURRENT_BINARY_DIR}/packs")
add_library(idle_modules SHARED packs_driver.cpp)
target_link_options(idle_modules PRIVATE "LINKER:-Bsymbolic")
set_target_properties(idle_modules PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${folder}")
add_library(idle_fallback MODULE packs_fallback.cpp)
target_include_directories(idle_fallback PRIVATE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(idle_fallback PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}")
file(CONFIGURE OUTPUT "${folder}/idle.ptx"
  CONTENT ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry replaced() { ret; }\n")
file(CONFIGURE OUTPUT "${folder}/pack.json" CONTENT [=[{"schema": 1, "kernels": [
  {"match": "replaced", "source": "idle.ptx"},
  {"match": "on_host", "host": "libidle_fallback.so", "symbol": "nothing"}]}]=])

add_executable(bench_packs packs.cpp)
target_link_libraries(bench_packs PRIVATE idle_modules cuda_headers)
add_dependencies(bench_packs idle_fallback)
foreach(target idle_modules idle_fallback bench_packs)
  gpushim_source(${target})
endforeach()
