include(CheckFunctionExists)
check_function_exists(_dl_find_object GPUSHIM_HAS_FIND_OBJECT)  # glibc 2.35
if(GPUSHIM_HAS_FIND_OBJECT)
  add_library(sampler MODULE sampler.cpp)
  gpushim_source(sampler)
  # The libgcc that a Python brings may unwind under the loader's lock, which a handler cannot take.
  target_link_options(sampler PRIVATE -static-libgcc)
endif()
