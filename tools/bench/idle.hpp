#pragma once

#include <cstddef>
#include <cstdint>

// The few CUDA functions that the benchmark calls, with their real argument lists.
struct Dim3 {
  unsigned x, y, z;
};

extern "C" {
int cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**);
int cuGetProcAddress(const char* name, void** result, int, std::uint64_t);
int cuGetProcAddress_v2(const char* name, void** result, int, std::uint64_t, void*);

int cudaLaunchKernel(void* kernel, Dim3 grid, Dim3 block, void** arguments, std::size_t shared,
                     void* stream);
int __cudaLaunchKernel(void* kernel, Dim3 grid, Dim3 block, void** arguments, std::size_t shared,
                       void* stream);
unsigned __cudaPushCallConfiguration(Dim3, Dim3, std::size_t, void*);
int __cudaPopCallConfiguration(Dim3*, Dim3*, std::size_t*, void*);
}

using LaunchKernel = decltype(&cuLaunchKernel);
