#pragma once

#include <set>
#include <string>
#include <vector>

#include "simgpu/images/cubin.hpp"
#include "simgpu/images/ptxas.hpp"

// Which code of an image a GPU takes, by the documented rules.
namespace simgpu {

// A copy of what a program handed to the driver.
struct Image {
  std::string bytes;                 // PTX, a cubin or a fat binary
  std::vector<std::string> objects;  // the relocatable fat binaries of a version 2 wrapper
};

// One translation unit, as accepted for one GPU.
struct Unit {
  std::string chosen;        // the PTX or the cubin
  std::string ptx;           // what the interpreter runs; empty for machine code of unknown source
  Cubin cubin;               // the machine code's facts, ptxas's for PTX
  bool only_parsed = false;  // the PTX is too large to compile whole, and `cubin` is empty
  std::vector<std::string> more_ptx;  // the other modules that were linked into the cubin
};

Image copy_image(const void* address);
// From bytes of a known length, such as a file's.
Image image_of(std::string bytes);

// Fails as the driver does: 200, 209, 218, 222 or 223.
std::vector<Unit> select_code(const Image& image, const Gpu& gpu, Linkage linkage);
// The kernels that the image has for any GPU. Empty where it is too damaged to tell.
std::set<std::string> all_kernel_names(const Image& image);

}  // namespace simgpu
