#pragma once

#include <string>

#include "base/gpus.hpp"
#include "base/result.hpp"
#include "plan/releases.hpp"

// The values of --gpu and --driver.
namespace gpushim::command {

inline Result<int> gpu_named(const std::string& text) {
  const auto sm = parse_gpu(text);
  if (sm) return *sm;
  return Error{cat("--gpu ", text, " is not a GPU such as sm_60, 8.6, P100 or \"RTX 5090\"")};
}

inline Result<Version> driver_named(const std::string& text) {
  const auto driver = plan::parse_driver(text);
  if (driver) return *driver;
  return Error{
      cat("--driver ", text, " is neither a CUDA release such as 12.4 nor a driver such as 550")};
}

}  // namespace gpushim::command
