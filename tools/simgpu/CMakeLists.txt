set(SIMGPU_OUTPUT "${PROJECT_BINARY_DIR}/sim")

# simgpu_part(TARGET TYPE LIBRARY...) makes a library of the current folder's sources.
function(simgpu_part target type)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} ${type} ${sources})
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/tools")
  target_link_libraries(${target} PUBLIC ${ARGN})
  # Kernels take the time, not the API around them, and -O1 compiles much sooner.
  target_compile_options(${target} PRIVATE -O1)
  gpushim_source(${target})
endfunction()

# Writes a row {VALUE, "NAME"} for each enumerator of HEADER that matches PATTERN.
function(simgpu_enum_rows header pattern output)
  file(STRINGS "${GPUSHIM_CUDA_INCLUDE}/${header}" lines REGEX "^ *(${pattern}) *= *[0-9]+")
  set(rows "")
  foreach(line IN LISTS lines)
    if(line MATCHES "^ *(${pattern}) *= *([0-9]+)")
      string(APPEND rows "{${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT "${output}" CONTENT "${rows}")
endfunction()

gpushim_add_subfolders()

add_executable(simgpu launcher.cpp)
target_include_directories(simgpu SYSTEM PRIVATE "${CLI11_INCLUDE_DIR}")
target_link_libraries(simgpu PRIVATE simgpu_machine)
target_compile_options(simgpu PRIVATE -O0)
set_target_properties(simgpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(simgpu simgpu_driver simgpu_blas)
gpushim_source(simgpu)
