#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <array>
#include <string>

#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

// Each thread adds `amount` and the module's `bias` to one element.
inline const std::string kAddPtx = R"(
.version 7.0
.target sm_60
.address_size 64
.visible .global .align 4 .u32 bias = 0;
.visible .entry add(.param .u64 values, .param .u32 amount) {
  .reg .b32 %r<5>;
  .reg .b64 %d<3>;
  ld.param.u64 %d0, [values];
  ld.param.u32 %r0, [amount];
  mov.u32 %r1, %tid.x;
  mad.wide.u32 %d1, %r1, 4, %d0;
  ld.u32 %r2, [%d1];
  ld.global.u32 %r3, [bias];
  add.u32 %r2, %r2, %r0;
  add.u32 %r2, %r2, %r3;
  st.u32 [%d1], %r2;
  ret;
})";

using Values = std::array<int, 4>;

// A fresh context on the default machine (sm_80, CUDA 13.0), with `add` and {1, 2, 3, 4}.
class Driver : public testing::Test {
 protected:
  void SetUp() override {
    const Values initial{1, 2, 3, 4};
    ASSERT_OK(cuInit(0));
    ASSERT_OK(cuDevicePrimaryCtxRetain(&context, 0));
    ASSERT_OK(cuCtxSetCurrent(context));
    ASSERT_OK(cuModuleLoadData(&module, kAddPtx.c_str()));
    ASSERT_OK(cuModuleGetFunction(&add, module, "add"));
    ASSERT_OK(cuStreamCreate(&stream, 0));
    ASSERT_OK(cuMemAlloc(&values, sizeof initial));
    ASSERT_OK(cuMemcpyHtoD(values, initial.data(), sizeof initial));
  }

  void TearDown() override { ASSERT_OK(cuDevicePrimaryCtxRelease(0)); }

  CUresult launch(CUfunction function, unsigned threads = 4, unsigned shared_bytes = 0) {
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared_bytes, stream, arguments,
                          nullptr);
  }

  Values result() const {
    Values host{};
    EXPECT_EQ(cuMemcpyDtoH(host.data(), values, sizeof host), CUDA_SUCCESS);
    return host;
  }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction add = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr values = 0;
  int amount = 10;
  void* arguments[2] = {&values, &amount};
};
