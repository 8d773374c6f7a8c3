find_path(SIMGPU_NVML_INCLUDE nvml.h NO_DEFAULT_PATH
  PATHS "${GPUSHIM_DEPS}/nvml/targets/x86_64-linux/include" "${GPUSHIM_CUDA_INCLUDE}")
if(NOT SIMGPU_NVML_INCLUDE)
  return()
endif()

simgpu_part(simgpu_nvml SHARED simgpu_machine ${CMAKE_DL_LIBS})
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(simgpu_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 UNITY_BUILD OFF
  LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}" LINK_DEPENDS "${exports}")
target_link_options(simgpu_nvml PRIVATE -static-libstdc++ -static-libgcc
  "LINKER:-Bsymbolic,-z,defs,-z,nodelete,--version-script=${exports}")
target_include_directories(simgpu_nvml PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(simgpu_nvml SYSTEM PRIVATE "${SIMGPU_NVML_INCLUDE}")

set(declaration "nvmlReturn_t +DECLDIR +(nvml[A-Za-z0-9_]+)")
file(READ "${SIMGPU_NVML_INCLUDE}/nvml.h" header)
string(REGEX MATCHALL "${declaration}" rows "${header}")
list(TRANSFORM rows REPLACE "${declaration}" "SIMGPU_STATUS_FUNCTION(\\1, 0)\n")
list(REMOVE_DUPLICATES rows)
list(JOIN rows "" rows)
file(CONFIGURE OUTPUT unsimulated.inc CONTENT "${rows}")
