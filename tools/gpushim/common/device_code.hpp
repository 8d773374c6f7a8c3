#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "image/image.hpp"

namespace gpushim::command {

// The containers point into `file`.
struct DeviceCode {
  MappedFile file;
  std::vector<image::Container> modules;
  std::vector<image::Container> objects;  // relocatable device code
};

// Of a program, a library, an object file, a fat binary, a cubin or PTX.
Result<DeviceCode> read_device_code(const std::string& path);
// The same, with errors that do not name the file.
Result<DeviceCode> device_code_in(const MappedFile& file);

// Takes part of a mapped file out of the process's resident memory; it stays readable. The kernel
// maps many pages around each header that is read.
void release_pages(Bytes mapped);

}  // namespace gpushim::command
