#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/scratch.hpp"
#include "real/driver.hpp"

// The driver libraries on this machine, and what each says when it is started.
namespace gpushim::command {

struct Driver {
  std::string path;             // empty if the loader finds none
  std::string error;            // why it could not be loaded or asked
  std::optional<Version> cuda;  // the release that it reports
  int status = 0;               // of cuInit
  std::vector<real::Device> devices;

  bool works() const { return error.empty() && status == 0 && !devices.empty(); }
  // NVIDIA's forward-compatibility package, which runs on an older kernel module.
  bool is_compat() const;
  // "550.54.14", from the name of the file; empty if that has none.
  std::string build() const;
};

// Starts the library in a child process. By default it is the one that a program would get.
Driver try_driver(const std::string& path = "libcuda.so.1");

// One path for each driver library on the library path, in `folders` and in the usual places.
std::vector<std::string> installed_drivers(const std::vector<std::string>& folders);

// The one that a program would get, then the others of `installed`.
std::vector<Driver> try_drivers(const std::vector<std::string>& installed);

// The one to use in place of the first, if any: where the first does not work, or another that
// works is of a later major release.
const Driver* better_driver(const std::vector<Driver>& drivers);

// Makes it the one that the programs which this process starts will get.
void switch_to(const Driver& driver, const Scratch& scratch);

}  // namespace gpushim::command
