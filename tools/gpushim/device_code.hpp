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

}  // namespace gpushim::command
