#pragma once

#include <memory>
#include <string>

#include "base/bytes.hpp"
#include "base/version.hpp"

// The PTX behind the cubins that NVRTC has made for the program, in case one of them does not load.
// Programs copy a cubin, or write it to a file, so it is known by its content.
namespace gpushim::modules {

struct Compiled {
  Version compiler;
  std::string ptx;
  std::string ptxas_options;
};

// False if no GPU is known yet.
bool runs_on_every_gpu(Bytes cubin);

void remember_compilation(Bytes cubin, Compiled compiled);
// Null if it is not known. The program may keep a cubin for its next run, so the PTX of one that
// does not run here goes to the cache, and is sought there.
std::shared_ptr<const Compiled> compilation_of(Bytes code);

}  // namespace gpushim::modules
