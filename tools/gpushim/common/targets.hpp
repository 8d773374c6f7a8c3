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
  return make_error(R"(--gpu {} is not a GPU such as sm_60, 8.6, P100 or "RTX 5090")", text);
}

inline Result<Version> driver_named(const std::string& text) {
  const auto driver = plan::parse_driver(text);
  if (driver) return *driver;
  return make_error("--driver {} is neither a CUDA release such as 12.4 nor a driver such as 550",
                    text);
}

}  // namespace gpushim::command
