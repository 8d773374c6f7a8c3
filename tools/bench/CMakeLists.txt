if(NOT BUILD_TESTING)
  return()
endif()

# Libraries that do nothing, so that all of a call's time is the cost of reaching them.
function(idle_library name soname)
  add_library(idle_${name} SHARED idle_${name}.cpp)
  gpushim_source(idle_${name})
  target_link_libraries(idle_${name} PRIVATE ${ARGN})
  target_link_options(idle_${name} PRIVATE "LINKER:-Bsymbolic")
  set_target_properties(idle_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${soname})
endfunction()
idle_library(cuda 1)
idle_library(cudart 13 ${CMAKE_DL_LIBS})
idle_library(cublas 13)
idle_library(cublasLt 13)

add_executable(bench_calls calls.cpp)
gpushim_source(bench_calls)
target_link_libraries(bench_calls PRIVATE idle_cuda idle_cudart idle_cublas idle_cublasLt
  Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB benchmarks CONFIGURE_DEPENDS *.cmake)
foreach(benchmark IN LISTS benchmarks)
  include("${benchmark}")
endforeach()
