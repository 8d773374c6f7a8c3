#include <thread>
#include <vector>

#include "simgpu/fixture.hpp"

namespace {

TEST_F(Driver, AKernelSeesWhatTheHostWroteToAVariable) {
  CUdeviceptr bias = 0;
  std::size_t size = 0;
  ASSERT_OK(cuModuleGetGlobal(&bias, &size, module, "bias"));
  EXPECT_EQ(size, 4U);
  ASSERT_OK(cuMemsetD32(bias, 100, 1));
  ASSERT_OK(launch(add));
  EXPECT_EQ(result(), (Values{111, 112, 113, 114}));
}

TEST_F(Driver, ArgumentsMayComeInOneBuffer) {
  const std::array<CUdeviceptr, 2> buffer{values, 5};
  std::size_t size = 11;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<CUdeviceptr*>(buffer.data()),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  const auto start = [&] {
    return cuLaunchKernel(add, 1, 1, 1, 2, 1, 1, 0, stream, nullptr, extra);
  };
  EXPECT_EQ(start(), CUDA_ERROR_INVALID_VALUE);
  size = 12;
  ASSERT_OK(start());
  EXPECT_EQ(result(), (Values{6, 7, 3, 4}));
}

TEST_F(Driver, LaunchesBeyondTheDevicesLimitsAreRefused) {
  EXPECT_EQ(launch(add, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(add, 1025), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(add, 4, 48 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchCooperativeKernel(add, 108 * 32 + 1, 1, 1, 4, 1, 1, 0, stream, arguments),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  EXPECT_EQ(result(), (Values{1, 2, 3, 4}));
}

TEST_F(Driver, AnA100OptsInToAtMost163KibOfSharedMemory) {
  constexpr auto kLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(add, kLimit, 163 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuFuncSetAttribute(add, kLimit, 163 * 1024));
  ASSERT_OK(launch(add, 4, 163 * 1024));
  int blocks = 0;
  ASSERT_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 32, 40 * 1024));
  EXPECT_EQ(blocks, 4);
}

TEST_F(Driver, AFaultSurfacesLaterAndLastsUntilTheContextIsReset) {
  ASSERT_OK(launch(add, 5));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemAlloc(&values, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  ASSERT_OK(cuDevicePrimaryCtxRelease(0));
  ASSERT_OK(cuDevicePrimaryCtxRetain(&context, 0));
  ASSERT_OK(cuMemAlloc(&values, 4));
}

TEST_F(Driver, StaleAndForeignHandlesAreRecognised) {
  EXPECT_EQ(launch(reinterpret_cast<CUfunction>(stream)), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch(reinterpret_cast<CUfunction>(0x1234)), CUDA_ERROR_INVALID_HANDLE);
  ASSERT_OK(cuModuleUnload(module));
  EXPECT_EQ(launch(add), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuModuleUnload(module), CUDA_ERROR_INVALID_HANDLE);
  ASSERT_OK(cuMemFree(values));
  EXPECT_EQ(cuMemFree(values), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, ALibraryLoadsWithoutAContextAndItsKernelLaunches) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUmodule loaded = nullptr;
  int version = 0;
  ASSERT_OK(cuCtxSetCurrent(nullptr));
  ASSERT_OK(cuLibraryLoadData(&library, kAddPtx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_EQ(cuLibraryGetKernel(&kernel, library, "missing"), CUDA_ERROR_NOT_FOUND);
  ASSERT_OK(cuLibraryGetKernel(&kernel, library, "add"));
  ASSERT_OK(cuKernelGetAttribute(&version, CU_FUNC_ATTRIBUTE_PTX_VERSION, kernel, 0));
  EXPECT_EQ(version, 60);
  EXPECT_EQ(cuLibraryGetModule(&loaded, library), CUDA_ERROR_INVALID_CONTEXT);

  ASSERT_OK(cuCtxSetCurrent(context));
  ASSERT_OK(launch(reinterpret_cast<CUfunction>(kernel)));
  EXPECT_EQ(result(), (Values{11, 12, 13, 14}));
  ASSERT_OK(cuKernelGetFunction(&add, kernel));
  ASSERT_OK(cuLibraryUnload(library));
  EXPECT_EQ(launch(add), CUDA_ERROR_INVALID_HANDLE);
}

CUresult add_ptx(CUlinkState link, std::string ptx) {
  return cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size(), "", 0, nullptr, nullptr);
}

TEST_F(Driver, TheLinkerNamesAMissingSymbolAndACopyOfItsOutputRuns) {
  std::string user = kAddPtx;
  const std::string definition = ".visible .global .align 4 .u32 bias = 0;";
  user.replace(user.find(definition), definition.size(),
               ".extern .global .align 4 .u32 bias;\n.extern .shared .align 4 .b8 dynamic[];");
  user.insert(user.find("ret;"), "st.shared.u32 [dynamic], %r2;");
  char log[256] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* settings[] = {log, reinterpret_cast<void*>(sizeof log)};
  CUlinkState link = nullptr;
  void* cubin = nullptr;
  std::size_t size = 0;
  ASSERT_OK(cuLinkCreate(2, options, settings, &link));
  ASSERT_OK(add_ptx(link, user));
  EXPECT_EQ(cuLinkComplete(link, &cubin, &size), CUDA_ERROR_NOT_FOUND);
  EXPECT_NE(std::string(log).find("'bias'"), std::string::npos) << log;

  ASSERT_OK(add_ptx(link,
                    ".version 7.0\n.target sm_60\n.address_size 64\n"
                    ".visible .global .align 4 .u32 bias = 7;"));
  ASSERT_OK(cuLinkComplete(link, &cubin, &size)) << log;
  const std::string copy(static_cast<char*>(cubin), size);
  ASSERT_OK(cuLinkDestroy(link));
  ASSERT_OK(cuModuleLoadData(&module, copy.data()));
  ASSERT_OK(cuModuleGetFunction(&add, module, "add"));
  ASSERT_OK(launch(add, 4, 4));
  EXPECT_EQ(result(), (Values{18, 19, 20, 21}));
}

TEST_F(Driver, ThreadsMayLaunchAtTheSameTime) {
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      ASSERT_OK(cuCtxSetCurrent(context));
      for (int i = 0; i < 100; ++i) ASSERT_OK(launch(add));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(result(), (Values{4001, 4002, 4003, 4004}));
}

}  // namespace
