// Multiplies [1 3; 2 4] by [5 7; 6 8] in each of four threads, through the cuBLAS that it is linked
// to. simgpu's device memory is the host's.
#include <cublas_v2.h>
#include <cuda.h>
#include <pthread.h>
#include <cstdio>
#include <cstring>

static void* multiply(void* text) {
  const float inputs[12] = {1, 2, 3, 4, 5, 6, 7, 8};
  const float one = 1;
  const float zero = 0;
  CUcontext context = nullptr;
  cublasHandle_t handle = nullptr;
  float* memory = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc(reinterpret_cast<CUdeviceptr*>(&memory), sizeof inputs);
  cuMemcpyHtoD(reinterpret_cast<CUdeviceptr>(memory), inputs, sizeof inputs);
  cublasStatus_t status = cublasCreate(&handle);
  if (status == 0) {
    status = cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, memory, 2, memory + 4, 2,
                         &zero, memory + 8, 2);
  }
  cuCtxSynchronize();
  snprintf(static_cast<char*>(text), 64, "%d %g,%g,%g,%g", status, memory[8], memory[9], memory[10],
           memory[11]);
  return nullptr;
}

int main(void) {
  pthread_t threads[4];
  char texts[4][64];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], nullptr, multiply, texts[i]);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], nullptr);
  for (int i = 0; i < 4; ++i) {
    if (i == 0 || strcmp(texts[i], texts[0]) != 0) puts(texts[i]);
  }
  return 0;
}
