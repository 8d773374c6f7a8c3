#include "workload.hpp"

#include <cuda.h>

#include <array>
#include <cstdio>

namespace {

constexpr int kLaunches = 195;
constexpr int kFailures = 100;
constexpr long kDistinctModules = 50;

// Once lowered for an older GPU, `stub` is a kernel that the shim must refuse to launch.
constexpr const char* kModule = R"(.version %s
.target sm_%d
.address_size 64
.visible .entry answer(.param .u64 out) {
  .reg .b32 %%r<2>;
  .reg .b64 %%rd<2>;
  ld.param.u64 %%rd1, [out];
  mov.u32 %%r1, %ld;
  st.u32 [%%rd1], %%r1;
  ret;
}
.visible .entry stub(.param .u64 out) { ret; }
)";

struct Round {
  Score& score;
  bool may_go_unrepaired;

  bool call(CUresult status) const {
    ++score.calls;
    return status == CUDA_SUCCESS;
  }

  void expect(bool right, const char* what) const {
    if (right) return;
    ++score.wrong;
    std::puts(what);
  }

  bool launch(CUfunction kernel, long& result) const {
    void* out = &result;
    void* arguments = static_cast<void*>(&out);
    return call(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &arguments, nullptr));
  }

  void use_module(bool too_new, long answer, bool destroy_context) const {
    std::array<char, 512> text{};
    std::snprintf(text.data(), text.size(), kModule, too_new ? "9.0" : "8.0", too_new ? 80 : 70,
                  answer);
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    CUfunction stub = nullptr;
    const CUresult status = cuModuleLoadData(&module, text.data());
    const bool found = call(status) && call(cuModuleGetFunction(&kernel, module, "answer")) &&
                       call(cuModuleGetFunction(&stub, module, "stub"));
    const bool excused = may_go_unrepaired && (too_new || status == CUDA_ERROR_OUT_OF_MEMORY);
    expect(found || excused, "a kernel did not load");
    for (int count = 0; found && count < kLaunches; ++count) {
      long result = 0;
      expect(launch(kernel, result) ? result == answer : excused,
             "a kernel did not give its answer");
    }
    if (long unused = 0; found)
      expect(launch(stub, unused) != too_new,
             too_new ? "a stub ran" : "a healthy kernel was refused");
    CUcontext context = nullptr;
    if (destroy_context || !found) {
      expect(call(cuCtxGetCurrent(&context)) && call(cuCtxDestroy(context)),
             "a context did not end");
    } else {
      expect(call(cuModuleUnload(module)), "a module did not unload");
    }
  }
};

}  // namespace

void run_round(Score& score, long number, bool may_go_unrepaired) {
  const Round round{score, may_go_unrepaired};
  const long answer = 1 + number % kDistinctModules;
  round.use_module(true, answer, number % 2 == 0);
  round.use_module(false, answer + kDistinctModules, number % 3 == 0);
  for (int count = 0; count < kFailures; ++count) {
    ++score.failures_begun;
    const CUresult status = cuMemFree(8);
    ++score.failures_ended;
    round.expect(!round.call(status) && status == CUDA_ERROR_INVALID_VALUE, "a status changed");
  }
}
