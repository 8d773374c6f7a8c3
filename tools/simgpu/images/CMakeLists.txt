simgpu_part(simgpu_images STATIC simgpu_machine "${LZ4_LIBRARY}" "${ZSTD_LIBRARY}")
target_compile_definitions(simgpu_images PRIVATE SIMGPU_DEPS="${GPUSHIM_DEPS}"
  SIMGPU_TOOLKIT="${GPUSHIM_TOOLKIT}" SIMGPU_CACHE="${PROJECT_BINARY_DIR}/sim-cache")
