#pragma once

#include <memory>

#include "image/image.hpp"

// The PTX behind the cubins that NVRTC has made for the program, in case one of them does not load.
namespace gpushim::driver {

struct Compiled {
  Version compiler;
  std::string ptx;
};

void remember_compilation(Bytes cubin, Compiled compiled);
// Programs copy a cubin, or write it to a file, so it is known by its content. Null if it is not.
std::shared_ptr<const Compiled> compilation_of(Bytes code);

}  // namespace gpushim::driver
