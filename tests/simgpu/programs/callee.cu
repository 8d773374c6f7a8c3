__device__ int base = 21;

__device__ int add_base(int value) { return value + base; }
