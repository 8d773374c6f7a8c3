#include "simgpu/fixture.hpp"

namespace {

// Four pages of addresses, none of them mapped.
class VirtualMemory : public Driver {
 protected:
  void SetUp() override {
    Driver::SetUp();
    ASSERT_OK(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    ASSERT_OK(cuMemAddressReserve(&base, 4 * page, 0, 0, 0));
  }

  // As llama.cpp does, this leaves the mapping to keep the memory.
  void map(int index) {
    CUmemGenericAllocationHandle handle = 0;
    ASSERT_OK(cuMemCreate(&handle, page, &properties, 0));
    ASSERT_OK(cuMemMap(base + index * page, page, 0, handle, 0));
    ASSERT_OK(cuMemRelease(handle));
  }

  CUresult allow(int pages) {
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuMemSetAccess(base, pages * page, &access, 1);
  }

  static std::size_t available() {
    std::size_t bytes = 0;
    EXPECT_EQ(cuMemGetInfo(&bytes, nullptr), CUDA_SUCCESS);
    return bytes;
  }

  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  std::size_t page = 0;
  CUdeviceptr base = 0;
};

TEST_F(VirtualMemory, KernelsAndCopiesSpanAdjacentMappings) {
  map(0);
  map(1);
  ASSERT_OK(allow(2));
  const CUdeviceptr across = base + page - 8;
  ASSERT_OK(cuMemcpyDtoD(across, values, sizeof(Values)));
  values = across;
  ASSERT_OK(launch(add));
  EXPECT_EQ(result(), (Values{11, 12, 13, 14}));
}

TEST_F(VirtualMemory, MemoryThatIsUnmappedOrWithoutAccessCannotBeUsed) {
  Values host{};
  map(0);
  map(1);
  ASSERT_OK(allow(1));
  for (const CUdeviceptr address : {base + page - 8, base + page, base + 2 * page}) {
    EXPECT_EQ(cuMemcpy(reinterpret_cast<CUdeviceptr>(host.data()), address, sizeof host),
              CUDA_ERROR_INVALID_VALUE);
  }
  values = base + page - 8;
  ASSERT_OK(launch(add));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(VirtualMemory, TwoMappingsOfOneHandleShowTheSameBytes) {
  CUmemGenericAllocationHandle handle = 0;
  map(0);
  ASSERT_OK(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(base + 100)));
  ASSERT_OK(cuMemMap(base + page, page, 0, handle, 0));
  ASSERT_OK(allow(2));
  ASSERT_OK(cuMemsetD32(base, 7, 4));
  ASSERT_OK(cuMemUnmap(base, page));
  values = base + page;
  EXPECT_EQ(result(), (Values{7, 7, 7, 7}));
}

TEST_F(VirtualMemory, MemoryIsInUseUntilItIsReleasedAndUnmapped) {
  const std::size_t before = available();
  map(0);
  map(1);
  EXPECT_EQ(available(), before - 2 * page);
  EXPECT_EQ(cuMemAddressFree(base, 4 * page), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuMemUnmap(base, 2 * page));
  EXPECT_EQ(available(), before);
  ASSERT_OK(cuMemAddressFree(base, 4 * page));
}

TEST_F(VirtualMemory, MappingsAreWholeAlignedDisjointAndReserved) {
  CUmemGenericAllocationHandle handle = 0;
  EXPECT_EQ(cuMemCreate(&handle, page / 2, &properties, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemCreate(&handle, page << 20, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY);
  ASSERT_OK(cuMemCreate(&handle, 2 * page, &properties, 0));
  EXPECT_EQ(cuMemMap(base + 4096, 2 * page, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemMap(base + 3 * page, 2 * page, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuMemMap(base + page, 2 * page, 0, handle, 0));
  EXPECT_EQ(cuMemMap(base, 2 * page, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(allow(3), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemUnmap(base + page, page), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(base + page), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
