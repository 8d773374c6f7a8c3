#pragma once

#include <cuda.h>

#include <optional>

#include "base/result.hpp"
#include "blas/kernels/kernel.hpp"

// The driver's part in a fallback. Nothing here waits for the GPU.
namespace gpushim::blas {

// The thread's context. A thread with none gets the one that cuBLAS would have used. No lock.
CUcontext working_context();

Hardware current_hardware();

// The most that one launch covers.
Gemm::Block largest_launch(const Kernel& kernel);

// Loads the kernel into the thread's context at its first use there.
std::optional<Error> launch(const Kernel& kernel, const void* parameter, Gemm::Block extent,
                            CUstream stream);

// The most scratch memory that a call takes, and that the shim's pool keeps between calls.
inline constexpr std::int64_t kMostScratch = std::int64_t{256} << 20;

bool has_memory_pools();
bool is_capturing(CUstream stream);

// Sets `count` words of device memory, in the stream's order.
std::optional<Error> fill(std::uint64_t address, std::uint32_t word, std::size_t count,
                          CUstream stream);

// Device memory that is taken and given back in a stream's order.
class Scratch {
 public:
  Scratch(std::int64_t size, CUstream stream);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  int status() const { return status_; }
  std::uint64_t address() const { return address_; }

 private:
  CUstream stream_;
  CUdeviceptr address_ = 0;
  int status_ = 0;
};

// "ACTION failed with CUDA_ERROR_...".
Error driver_error(std::string_view action, int status);

}  // namespace gpushim::blas
