#pragma once

#include <string>

namespace gpushim::command {

struct DoctorOptions {
  std::string python;  // empty for the python3 on PATH
  std::string root = "/";
  bool json = false;
  bool preload_probe = false;
};

int doctor(const DoctorOptions& options);

}  // namespace gpushim::command
