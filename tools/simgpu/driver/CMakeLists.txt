simgpu_part(simgpu_driver SHARED simgpu_images simgpu_interp Threads::Threads)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(simgpu_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}" CXX_VISIBILITY_PRESET hidden LINK_DEPENDS "${exports}")
target_link_options(simgpu_driver PRIVATE -static-libstdc++ -static-libgcc
  "LINKER:-Bsymbolic,-z,defs,-z,nodelete,--version-script=${exports}")
# Its files use the same short names for their entry points.
set_target_properties(simgpu_driver PROPERTIES UNITY_BUILD OFF)
simgpu_unsimulated_rows(driver 99 unsimulated.inc)
target_include_directories(simgpu_driver PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
