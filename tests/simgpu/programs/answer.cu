// Tells which of a fat binary's images was chosen.
extern "C" __global__ void answer(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}
