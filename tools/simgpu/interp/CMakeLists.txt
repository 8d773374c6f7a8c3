file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(simgpu_interp STATIC ${sources})
target_include_directories(simgpu_interp PUBLIC "${PROJECT_SOURCE_DIR}/tools/simgpu")
target_link_libraries(simgpu_interp PUBLIC gpushim_base)
# Results must be those of the operations as written, in the rounding mode that is in force.
target_compile_options(simgpu_interp PRIVATE -ffp-contract=off -frounding-math -fno-math-errno
  -fno-trapping-math)
set_target_properties(simgpu_interp PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Each of these has a `using enum` of its own.
set_source_files_properties(text/body.cpp text/module.cpp text/syntax.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
gpushim_source(simgpu_interp)
