// It refuses every algorithm but the default.
#include "idle.hpp"

int cublasSgemm_v2(void*, int, int, int, int, int, const float*, const void*, int, const void*, int,
                   const float*, void*, int) {
  return 0;
}

int cublasGemmEx(void*, int, int, int, int, int, const void*, const void*, int, int, const void*,
                 int, int, const void*, void*, int, int, int, int algorithm) {
  return algorithm == -1 ? 0 : kNotSupported;
}

// The shim's own zeros stand for the defaults.
extern "C" {
int cublasGetStream_v2(void*, void**) { return 0; }
int cublasGetPointerMode_v2(void*, int*) { return 0; }
int cublasGetMathMode(void*, int*) { return 0; }
}
