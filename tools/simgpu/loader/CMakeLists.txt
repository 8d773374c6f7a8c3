simgpu_part(simgpu_loader MODULE simgpu_images)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(simgpu_loader PROPERTIES PREFIX "" OUTPUT_NAME loader
  LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}" LINK_DEPENDS "${exports}")
target_link_options(simgpu_loader PRIVATE -static-libstdc++ -static-libgcc
  "LINKER:-z,defs,--gc-sections,--as-needed,--version-script=${exports}")
