#pragma once

#include <cuda.h>

#include <cstddef>

// All that the simulated cuBLAS asks of the driver.
namespace simgpu::blas {

// Makes the first GPU's primary context current unless another is, and gives the GPU's capability.
int current_sm();

CUdeviceptr allocate_workspace();
void free_workspace(CUdeviceptr workspace);

// Whether all of these bytes lie in one allocation.
bool is_allocated(const void* begin, std::size_t size);
bool is_capturing(CUstream stream);
void enqueue(CUstream stream, CUhostFn function, void* data);

}  // namespace simgpu::blas
