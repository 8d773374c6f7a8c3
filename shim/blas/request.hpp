#pragma once

#include <cuda.h>

#include <functional>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "blas/gemm.hpp"

namespace gpushim::blas {

// The ways to serve a refused call, in their usual order.
enum class Step : std::uint8_t {
  kBridge,
  kRetry,
  kRetryOtherEntry,
  kRetrySgemmEx,
  kConvertNarrow,
  kConvertToHalf,
  kConvertWide,
  kKernel,
};

// Has the call's own library set d to alpha a b + beta d, and returns its status. The problem is
// strided and aligned, its sizes fit an int, and a and b both lie along k.
using Product = std::function<int(const Gemm&)>;

// A valid call of cuBLAS or cuBLASLt.
struct Request {
  Gemm gemm;
  CUstream stream = nullptr;
  bool chose_algorithm = false;
  bool forbids_split_k = false;
  bool pedantic = false;
  bool device_scalars = false;  // `product` takes alpha and beta from device memory
  bool wrong_major = false;     // it has a compute type that its library predates
  // For the steps that only call the library. Empty if the step has nothing new to ask.
  std::function<std::optional<int>(Step)> ask_again;
  Product product;
};

// Why no fallback may serve a call.
struct Rejection {
  enum class Kind { kInvalid, kNotImplemented };
  Kind kind;
  std::string reason;
};

using ParsedCall = Result<Request, Rejection>;

// How a step fared.
struct Outcome {
  enum class Kind {
    kDone,
    kNotApplicable,
    kDeclined,
    kBroken,  // part of the output may have been written, so no other step may run
  };
  Kind kind;
  std::string reason;
};

}  // namespace gpushim::blas
