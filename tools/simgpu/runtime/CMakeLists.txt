file(STRINGS "${GPUSHIM_CUDA_INCLUDE}/cuda_runtime_api.h" version REGEX "define CUDART_VERSION")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "${version} / 1000")
set(exports "${CMAKE_CURRENT_BINARY_DIR}/exports.map")
file(CONFIGURE OUTPUT "${exports}"
  CONTENT "libcudart.so.${major} { global: cuda*; __cuda*; local: *; };\n")
simgpu_enum_rows(driver_types.h "cudaSuccess|cudaError[A-Za-z0-9]+" runtime_statuses.inc)

simgpu_part(simgpu_runtime_static STATIC cuda_headers ${CMAKE_DL_LIBS} Threads::Threads)
simgpu_part(simgpu_runtime_shared SHARED cuda_headers ${CMAKE_DL_LIBS} Threads::Threads)
foreach(target simgpu_runtime_static simgpu_runtime_shared)
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endforeach()

# Hidden, as in NVIDIA's: a library that links this archive keeps its runtime to itself.
set_target_properties(simgpu_runtime_static PROPERTIES OUTPUT_NAME cudart_static
  ARCHIVE_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}/runtime" CXX_VISIBILITY_PRESET hidden)
set_target_properties(simgpu_runtime_shared PROPERTIES OUTPUT_NAME cudart SOVERSION ${major}
  LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}/runtime" LINK_DEPENDS "${exports}")
target_link_options(simgpu_runtime_shared PRIVATE -static-libstdc++ -static-libgcc
  "LINKER:-Bsymbolic,-z,defs,--version-script=${exports}")
