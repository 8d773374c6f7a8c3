#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "modules/jit_options.hpp"

namespace gpushim::modules {

// Loads the shim's own code in the way that the program loaded its own.
struct Loader {
  bool library = false;
  CUcontext context = nullptr;  // of a module
  JitOptions options;
  void* host_function_table = nullptr;

  struct Loaded {
    int status = 0;
    void* handle = nullptr;
    std::string log;
  };

  // A library loads lazily, so `kernel`, if there is one, is used to make the driver compile it
  // now. That is left out if the code is for GPUs of capability `sm`, and the current one is not.
  Loaded load(const void* image, const std::string& kernel = {}, int sm = 0) const;
  void unload(void* handle) const;
};

// Whether the thread's context is on a GPU of this capability, so that code can be tried in it.
bool has_context_on(int sm);

Error refused_by_driver(int status, const std::string& log);

// What the driver says to this image in the current context, with its compiler's log.
Loader::Loaded probe(Bytes image);

}  // namespace gpushim::modules
