// Stands in for the kernels that CUB launches to reduce one tile. The namespace comes out as the
// original's only if gpushim passes on its architecture list.
#include <cub/util_namespace.cuh>

namespace cuda::std::inline __4 {
template <typename>
struct plus {};
struct __identity {};
}  // namespace cuda::std::inline __4

CUB_NAMESPACE_BEGIN
namespace detail {

template <typename>
__global__ void EmptyKernel() {}

namespace reduce {

template <typename...>
struct policy_hub {
  struct Policy1000;
};

template <typename Policy, typename In, typename Out, typename Count, typename Operation,
          typename Initial, typename Sum, typename Transform>
__global__ void DeviceReduceSingleTileKernel(In in, Out out, Count count, Operation,
                                             Initial initial, Transform) {
  if (threadIdx.x != 0) return;
  Sum sum = initial;
  for (Count i = 0; i < count; ++i) sum += in[i];
  *out = sum;
}

}  // namespace reduce
}  // namespace detail
CUB_NAMESPACE_END
