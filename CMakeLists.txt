cmake_minimum_required(VERSION 3.22)
project(gpushim VERSION 0.2.0 LANGUAGES C CXX ASM
  DESCRIPTION "Explains and repairs CUDA programs that do not match their machine")

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "gpushim runs on x86-64 Linux only.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# With CMAKE_UNITY_BUILD each target is one unit, so that a clash of names shows at once.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(GPUSHIM_WERROR "Treat warnings in the source as errors" OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(shim)
add_subdirectory(tools)
include(cmake/install.cmake)
if(BUILD_TESTING)
  enable_testing()
  include(cmake/testing.cmake)
  add_subdirectory(tests)
  include(cmake/sanitizers.cmake)
endif()
