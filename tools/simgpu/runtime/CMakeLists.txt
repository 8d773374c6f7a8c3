function(simgpu_runtime target type headers major)
  simgpu_part(${target} ${type} ${CMAKE_DL_LIBS} Threads::Threads)
  set(generated "${CMAKE_CURRENT_BINARY_DIR}/${major}")
  simgpu_enum_rows("${headers}/driver_types.h" "cudaSuccess|cudaError[A-Za-z0-9]+"
    "${generated}/runtime_statuses.inc")
  simgpu_unsimulated_rows(runtime ${major} "${generated}/unsimulated.inc")
  target_include_directories(${target} PRIVATE "${generated}")
  target_include_directories(${target} SYSTEM PRIVATE "${headers}")
  set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}/runtime"
    LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}/runtime")
  add_dependencies(simgpu_runtimes ${target})
endfunction()

function(simgpu_shared_runtime target headers major)
  simgpu_runtime(${target} SHARED "${headers}" ${major})
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${major}/exports.map")
  file(CONFIGURE OUTPUT "${exports}"
    CONTENT "libcudart.so.${major} { global: cuda*; __cuda*; local: *; };\n")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cudart LINK_DEPENDS "${exports}")
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    "LINKER:-Bsymbolic,-z,defs,--version-script=${exports}")
endfunction()

add_custom_target(simgpu_runtimes)
set_source_files_properties(unsimulated.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
file(STRINGS "${GPUSHIM_CUDA_INCLUDE}/cuda_runtime_api.h" version REGEX "define CUDART_VERSION")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "${version} / 1000")

# Hidden, as in NVIDIA's: a library that links this archive keeps its runtime to itself.
simgpu_runtime(simgpu_runtime_static STATIC "${GPUSHIM_CUDA_INCLUDE}" ${major})
set_target_properties(simgpu_runtime_static PROPERTIES OUTPUT_NAME cudart_static
  CXX_VISIBILITY_PRESET hidden)
get_target_property(sources simgpu_runtime_static SOURCES)
list(FILTER sources EXCLUDE REGEX "unsimulated.cpp$")
set_target_properties(simgpu_runtime_static PROPERTIES SOURCES "${sources}")

simgpu_shared_runtime(simgpu_runtime_shared "${GPUSHIM_CUDA_INCLUDE}" ${major})
set_target_properties(simgpu_runtime_shared PROPERTIES SOVERSION ${major})

# Structures and signatures differ between major releases, so the other one needs its own headers.
foreach(other 12 13)
  set(headers "${GPUSHIM_DEPS}/cudart-${other}/targets/x86_64-linux/include")
  if(NOT other EQUAL major AND EXISTS "${headers}/cuda_runtime_api.h")
    simgpu_shared_runtime(simgpu_runtime_${other} "${headers}" ${other})
    set_target_properties(simgpu_runtime_${other} PROPERTIES SUFFIX .so.${other})
  endif()
endforeach()
