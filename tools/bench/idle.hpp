#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The few CUDA functions that the benchmark calls, with their real argument lists.
struct Dim3 {
  unsigned x, y, z;
};

using Algorithm = std::array<std::uint64_t, 8>;
inline constexpr Algorithm kGoodAlgorithm = {1};

struct Suggestion {
  Algorithm algorithm;
  std::array<std::uint64_t, 4> rest;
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

int cublasSgemm_v2(void* handle, int transa, int transb, int m, int n, int k, const float* alpha,
                   const void* a, int lda, const void* b, int ldb, const float* beta, void* c,
                   int ldc);
int cublasGemmEx(void* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                 const void* a, int a_type, int lda, const void* b, int b_type, int ldb,
                 const void* beta, void* c, int c_type, int ldc, int compute, int algorithm);
// A layout is the address of an int64_t, the side of a square matrix.
int cublasLtMatmul(void* handle, const void* operation, const void* alpha, const void* a,
                   const void* a_layout, const void* b, const void* b_layout, const void* beta,
                   const void* c, const void* c_layout, void* d, const void* d_layout,
                   const Algorithm* algorithm, void* workspace, std::size_t workspace_size,
                   void* stream);
int cublasLtMatmulAlgoGetHeuristic(void* handle, const void* operation, const void* a_layout,
                                   const void* b_layout, const void* c_layout, const void* d_layout,
                                   const void* preference, int wanted, Suggestion* suggestions,
                                   int* count);
}

inline constexpr int kNotSupported = 15;

using LaunchKernel = decltype(&cuLaunchKernel);
