#pragma once

#include <string>

#include "base/arch.hpp"
#include "base/result.hpp"
#include "plan/releases.hpp"

// The values of --gpu and --driver.
namespace gpushim::command {

inline Result<int> gpu_named(const std::string& text) {
  const auto arch = Arch::parse(text);
  if (!arch) return Error{cat("--gpu ", text, " is not a GPU such as sm_60 or 8.6")};
  return arch->sm;
}

inline Result<Version> driver_named(const std::string& text) {
  const auto driver = plan::parse_driver(text);
  if (driver) return *driver;
  return Error{
      cat("--driver ", text, " is neither a CUDA release such as 12.4 nor a driver such as 550")};
}

}  // namespace gpushim::command
