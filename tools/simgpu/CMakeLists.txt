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
  file(STRINGS "${header}" lines REGEX "^ *(${pattern}) *= *[0-9]+")
  set(rows "")
  foreach(line IN LISTS lines)
    if(line MATCHES "^ *(${pattern}) *= *([0-9]+)")
      string(APPEND rows "{${CMAKE_MATCH_2}, \"${CMAKE_MATCH_1}\"},\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT "${output}" CONTENT "${rows}")
endfunction()

# Writes a row for each function that a file of the API table has by the major release MAJOR.
# machine/unsimulated.hpp gives the rows their meaning.
function(simgpu_unsimulated_rows table major output)
  set(table "${PROJECT_SOURCE_DIR}/shim/api/table/${table}.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${table}")
  file(STRINGS "${table}" lines)
  set(rows "")
  set(last "")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "^([^ ]+) ([0-9]+) ([a-z]+)" line "${line}")
    if(CMAKE_MATCH_2 LESS_EQUAL major AND NOT CMAKE_MATCH_1 STREQUAL last)
      string(TOUPPER ${CMAKE_MATCH_3} result)
      string(APPEND rows "SIMGPU_${result}_FUNCTION(${CMAKE_MATCH_1}, ${CMAKE_MATCH_2})\n")
      set(last ${CMAKE_MATCH_1})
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
add_dependencies(simgpu simgpu_driver simgpu_blas simgpu_runtimes simgpu_loader)
gpushim_source(simgpu)
