#pragma once

#include <cstdio>
#include <cstdlib>

// Ends the program with the error's name and text if a runtime call fails.
inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("%d %s: %s\n", status, cudaGetErrorName(status), cudaGetErrorString(status));
  std::exit(1);
}
