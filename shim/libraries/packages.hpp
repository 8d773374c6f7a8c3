#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plan/advice.hpp"

// Which package a file came with, from the records that pip and conda keep beside it.
namespace gpushim::libraries {

// Reads up to a few megabytes the first time for each path, so it is no work for a healthy call.
std::optional<plan::Package> package_of(const std::string& path);

// The package whose build decides what this file is: for NVIDIA's wheels, the installed framework
// that pins them; otherwise the file's own.
std::optional<plan::Package> package_to_reinstall(const std::string& path);

// From the name of a folder such as "paddlepaddle_gpu-2.6.2.dist-info".
std::optional<plan::Package> package_of_dist_info(std::string_view name);

}  // namespace gpushim::libraries
