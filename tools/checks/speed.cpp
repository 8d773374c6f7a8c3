// Repaired code and native code, timed. Findings of one name are shown side by side.
#include "cases/recipe.hpp"
#include "checks/code.hpp"
#include "checks/cublas.hpp"
#include "checks/families.hpp"
#include "plan/names.hpp"

namespace gpushim::checks {
namespace {

// It reads %r0 to %r5, which change each round, and adds to %s0 to %s3.
struct Loop {
  std::string_view name;
  std::string_view target;
  std::string_view body;
};

constexpr Loop kForScale = {"f32 multiply-add, for scale", "50", "fma.rn.f32 %s0, %r0, %r1, %s0;"};
constexpr Loop kToLift = {"f32 division, lifted", "50",
                          "div.rn.f32 %word, %r0, %r1; add.rn.f32 %s0, %s0, %word;"};
constexpr Loop kLoops[] = {
    {"f16 tensor-core product", "80",
     "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%s0,%s1,%s2,%s3}, {%r0,%r1,%r2,%r3}, "
     "{%r4,%r5}, {%s0,%s1,%s2,%s3};"},
    {"bf16 tensor-core product", "80",
     "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%s0,%s1,%s2,%s3}, {%r0,%r1,%r2,%r3}, "
     "{%r4,%r5}, {%s0,%s1,%s2,%s3};"},
    {"int8 tensor-core product", "80",
     "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%s0,%s1,%s2,%s3}, {%r0,%r1,%r2,%r3}, "
     "{%r4,%r5}, {%s0,%s1,%s2,%s3};"},
    {"int8 dot product", "61", "dp4a.s32.s32 %s0, %r0, %r1, %s0;"},
    {"bf16 multiply-add", "80", "fma.rn.bf16x2 %s0, %r0, %r1, %s0;"},
    {"f32 to bf16", "80", "cvt.rn.bf16x2.f32 %word, %r0, %r1; add.u32 %s0, %s0, %word;"},
    {"f32 to fp8", "89",
     "cvt.rn.satfinite.e4m3x2.f32 %half, %r0, %r1; cvt.u32.u16 %word, %half;"
     "add.u32 %s0, %s0, %word;"},
    {"sum across a warp", "80", "redux.sync.add.u32 %word, %r0, -1; add.u32 %s0, %s0, %word;"},
};

std::string kernel_of(const Loop& loop, const Machine& machine) {
  std::string start, step;
  for (int i = 0; i < 6; ++i) {
    start += fmt::format("mad.lo.u32 %r{}, %thread, {}, 0x3c003c00;\n", i, i + 1);
    step += fmt::format("add.u32 %r{0}, %r{0}, {1};\n", i, i + 1);
  }
  const std::string body = fmt::format(
      ".reg .b32 %r<6>, %s<4>, %word, %round; .reg .b16 %half; .reg .pred %more;\n"
      "{}mov.u32 %s0, 0; mov.u32 %s1, 0; mov.u32 %s2, 0; mov.u32 %s3, 0; mov.u32 %round, {};\n"
      "again:\n.pragma \"nounroll\";\n{}{}\n"
      "sub.u32 %round, %round, 1; setp.ne.u32 %more, %round, 0; @%more bra again;\n"
      "st.global.v4.b32 [%out], {{%s0,%s1,%s2,%s3}};",
      start, machine.is_simulated() ? 2 : 2048, step, loop.body);
  return cases::kernel_case("", loop.target, body).ptx;
}

double time_kernel(const std::string& ptx, const Machine& machine) {
  constexpr unsigned kThreads = 256, kBlocksEach = 8;
  const int processors =
      made_by<int>("cuDeviceGetAttribute", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0);
  const Owned module = load_module(ptx.c_str());
  const Buffer out(16);
  void* const kernel = kernel_in(module);
  void* const address = *out;
  const unsigned blocks = machine.is_simulated() ? 1 : processors * kBlocksEach;
  return milliseconds_of([&] { launch(kernel, blocks, kThreads, {&address, &address}); });
}

// For this GPU if it needs that, and else for the latest that does.
std::string emulated(const std::string& ptx, const Machine& machine) {
  Rewritten lowered = lowered_for(machine.gpu.sm, ptx, machine);
  for (const int sm : kOlderTargets) {
    if (lowered.families == 0 && sm < machine.gpu.sm) lowered = lowered_for(sm, ptx, machine);
  }
  return lowered.ptx;
}

std::string lifted(const std::string& ptx, const Machine& machine) {
  return lifted_from(usual_source(machine), ptx, machine).ptx;
}

Check loop_check(const Loop& loop, std::string (*repair)(const std::string&, const Machine&)) {
  const auto run = [&loop, repair](const Trial& trial) {
    const Machine& machine = trial.machine;
    const std::string ptx = kernel_of(loop, machine), name(loop.name);
    if (const auto native = native_form(ptx, machine)) {
      trial.attempt(kSpeed, name, [&](Finding& finding) {
        finding.is_native = true;
        finding.milliseconds = time_kernel(*native, machine);
      });
    }
    if (repair == nullptr) return;
    trial.attempt(kSpeed, name, [&](Finding& finding) {
      finding.milliseconds = time_kernel(repair(ptx, machine), machine);
    });
  };
  return {kSpeed, std::string(loop.name), run};
}

struct Fallback {
  std::string_view name;
  plan::Method method;
  Product product;
  Product native;  // the cuBLAS call beneath it, or that it stands for
};

constexpr int kSide = 4096;
constexpr Product kSingle = {"f32", "f32", kSide, kSide, kSide};
constexpr Product kBytes = {"s8", "s32", kSide, kSide, kSide};
constexpr Product kHalves = {"f16", "f16", kSide, kSide, kSide};
constexpr Product kOneRow = {"f16", "f16", kSide, 1, kSide};
constexpr Fallback kFallbacks[] = {
    {"bf16 by cublas-convert, beside f32",
     plan::method::kCublasConvert,
     {"bf16", "bf16", kSide, kSide, kSide},
     kSingle},
    {"int8 by cublas-convert", plan::method::kCublasConvert, kBytes, kBytes},
    {"f32 by cublas-kernel", plan::method::kCublasKernel, kSingle, kSingle},
    {"f16 by cublas-kernel", plan::method::kCublasKernel, kHalves, kHalves},
    {"int8 by cublas-kernel", plan::method::kCublasKernel, kBytes, kBytes},
    {"one f16 row by cublas-kernel", plan::method::kCublasKernel, kOneRow, kOneRow},
};

Check product_check(const Fallback& fallback, bool is_native) {
  const auto work = [&fallback, is_native](const Machine& machine, Finding& finding) {
    Product product = is_native ? fallback.native : fallback.product;
    for (int* size : {&product.m, &product.n, &product.k}) {
      if (machine.is_simulated()) *size = std::min(*size, 16);
    }
    finding.is_native = is_native;
    try {
      finding.milliseconds = time_product(product, machine);
    } catch (const CublasError& error) {
      if (!error.is_refusal()) throw;
      throw Skipped("cuBLAS lacks these types on this GPU");
    }
  };
  return simple_check(kSpeed, std::string(fallback.name), work,
                      is_native ? Process{} : forcing(fallback.method));
}

}  // namespace

Checks speed_checks() {
  Checks checks = {loop_check(kForScale, nullptr)};
  for (const Loop& loop : kLoops) checks.push_back(loop_check(loop, emulated));
  checks.push_back(loop_check(kToLift, lifted));
  for (const bool is_native : {true, false}) {
    for (const Fallback& fallback : kFallbacks)
      checks.emplace_back(product_check(fallback, is_native)).needs_cublas = true;
  }
  return checks;
}

}  // namespace gpushim::checks
