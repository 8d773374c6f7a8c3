#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/device_code.hpp"

namespace gpushim::command::inspection {

struct Runtime {
  int major = 0;  // 0 if the file neither holds nor needs a CUDA runtime
  bool is_static = false;
};

// What one file holds for the GPU. The containers point into `files`.
struct Binary {
  std::vector<MappedFile> files;  // one, or the members of a static library
  // In nvcc's sections. Only these have a say in the capability rule.
  std::vector<image::Container> modules;
  std::vector<image::Container> objects;
  std::set<const char*> linked;  // the starts of the modules that the objects were linked into
  // The program hands these to the driver itself: a file of device code, or one kept as data.
  std::vector<image::Container> loose;
  bool is_host_file = false;
  bool keeps_objects = false;  // beside what it has made of them, unlike a static library
  Runtime runtime;
  std::vector<std::string> needed;  // shared libraries

  void add(const Binary& member);
};

// Of a host ELF file, a fat binary, a cubin, PTX, or any other file with PTX in it. The errors do
// not name the file.
Result<Binary> read_binary(const MappedFile& file, std::string_view name);

}  // namespace gpushim::command::inspection
