#include "simgpu/fixture.hpp"

namespace {

TEST_F(Driver, CopiesAndFillsStopAtTheEndOfAnAllocation) {
  Values host{};
  EXPECT_EQ(cuMemcpyHtoD(values + 4, host.data(), 16), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH(host.data(), values + 16, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(values, 0, 5), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(values, 0, SIZE_MAX / 4 + 2), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(result(), (Values{1, 2, 3, 4}));
}

TEST_F(Driver, ATwoDimensionalCopyFollowsPitchesAndOffsets) {
  std::array<int, 2> column{};
  const CUDA_MEMCPY2D copy{.srcXInBytes = 4,
                           .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                           .srcDevice = values,
                           .srcPitch = 8,
                           .dstMemoryType = CU_MEMORYTYPE_HOST,
                           .dstHost = column.data(),
                           .dstPitch = 4,
                           .WidthInBytes = 4,
                           .Height = 2};
  ASSERT_OK(cuMemcpy2D(&copy));
  EXPECT_EQ(column, (std::array{2, 4}));
}

TEST_F(Driver, TheDefaultPoolKeepsItsSettingsAndCannotBeDestroyed) {
  CUmemoryPool pool = nullptr;
  CUmemoryPool current = nullptr;
  ASSERT_OK(cuDeviceGetDefaultMemPool(&pool, 0));
  ASSERT_OK(cuDeviceGetMemPool(&current, 0));
  cuuint64_t given = UINT64_MAX;
  cuuint64_t kept = 0;
  ASSERT_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &given));
  ASSERT_OK(cuMemPoolGetAttribute(current, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept));
  EXPECT_EQ(kept, given);
  EXPECT_EQ(cuMemPoolDestroy(pool), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, MoreThanTheDevicesMemoryCannotBeAllocated) {
  std::size_t total = 0;
  ASSERT_OK(cuDeviceTotalMem(&total, 0));
  EXPECT_EQ(cuMemAlloc(&values, total), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Driver, MemoryFromAPoolOutlivesThePoolUntilItIsFreed) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemoryPool pool = nullptr;
  CUdeviceptr memory = 0;
  ASSERT_OK(cuMemPoolCreate(&pool, &properties));
  ASSERT_OK(cuMemAllocFromPoolAsync(&memory, 16, pool, nullptr));
  ASSERT_OK(cuMemPoolDestroy(pool));
  EXPECT_EQ(cuMemAllocFromPoolAsync(&values, 16, pool, nullptr), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuMemsetD32(memory, 0, 4));
  ASSERT_OK(cuMemFreeAsync(memory, nullptr));
  EXPECT_EQ(cuMemsetD32(memory, 0, 4), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, AKernelReachesHostMemoryOnceItIsRegistered) {
  Values host{5, 6, 7, 8};
  CUmemorytype type = CU_MEMORYTYPE_DEVICE;
  const auto ask = [&] {
    return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 reinterpret_cast<CUdeviceptr>(&host[1]));
  };
  EXPECT_EQ(ask(), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuMemHostRegister(host.data(), sizeof host, CU_MEMHOSTREGISTER_DEVICEMAP));
  ASSERT_OK(ask());
  EXPECT_EQ(type, CU_MEMORYTYPE_HOST);
  ASSERT_OK(cuMemHostGetDevicePointer(&values, host.data(), 0));
  ASSERT_OK(launch(add));
  ASSERT_OK(cuCtxSynchronize());
  EXPECT_EQ(host, (Values{15, 16, 17, 18}));
}

}  // namespace
