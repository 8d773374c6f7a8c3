// Fills an N by N matrix with twos in a kernel, and squares it with cuBLAS: ./square N [THREADS].
// docs/troubleshooting.md makes it fail in each of the usual ways.
#include <cublas_v2.h>

#include <cstdio>
#include <cstdlib>

__global__ void fill(signed char* matrix) { matrix[threadIdx.x] = 2; }

static void check(int status, const char* step) {
  if (status == 0) return;
  std::printf("%s: error %d\n", step, status);
  std::exit(1);
}

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 4;
  const int threads = argc > 2 ? std::atoi(argv[2]) : n * n;
  signed char* matrix = nullptr;
  int* square = nullptr;
  check(cudaMalloc(&matrix, n * n), "cudaMalloc");
  check(cudaMalloc(&square, n * n * sizeof(int)), "cudaMalloc");

  fill<<<1, threads>>>(matrix);
  check(cudaGetLastError(), "fill");
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");

  cublasHandle_t cublas = nullptr;
  const int one = 1;
  const int zero = 0;
  check(cublasCreate(&cublas), "cublasCreate");
  check(cublasGemmEx(cublas, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, matrix, CUDA_R_8I, n, matrix,
                     CUDA_R_8I, n, &zero, square, CUDA_R_32I, n, CUBLAS_COMPUTE_32I,
                     CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");

  int corner = 0;
  check(cudaMemcpy(&corner, square, sizeof corner, cudaMemcpyDeviceToHost), "cudaMemcpy");
  std::printf("each element of the square is %d\n", corner);
}
