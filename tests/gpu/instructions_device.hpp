#pragma once

#include <cuda.h>

#include <string>

#include "base/result.hpp"
#include "base/version.hpp"
#include "cases/matrix_cases.hpp"

namespace gpushim::gpu {

struct Device {
  std::string name;
  int sm = 0;
  Version cuda;  // the driver's release
};

// The first GPU, through whichever libcuda.so.1 the loader finds.
Result<Device> open_device();

struct Failure {
  enum class Stage { kCompile, kRun, kContextLost };
  Stage stage;
  std::string message;
};

// The output of `text`, which is the case's own or a lowered one.
Result<matrix_cases::Bytes, Failure> run(const matrix_cases::Case& c, const std::string& text);

}  // namespace gpushim::gpu
