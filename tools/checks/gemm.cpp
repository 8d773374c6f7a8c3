// Each GEMM fallback, forced; and the calls that cuBLAS refuses on some GPUs.
#include "checks/cublas.hpp"
#include "plan/names.hpp"

namespace gpushim::checks {
namespace {

using Entry = Product::Entry;

// Sizes that end inside a tile, the single row of token generation, and a long sum.
constexpr Product kForced[] = {
    {"f32", "f32", 136, 132, 72},
    {"f32", "f32", 37, 21, 19, Entry::kGemmEx, false, 1},
    {"f64", "f64", 68, 36, 40},
    {"f16", "f16", 136, 40, 72},
    {"f16", "f32", 264, 1, 520},
    {"f16", "f32", 12, 8, 4104},
    {"bf16", "bf16", 72, 40, 72, Entry::kStridedBatched},
    {"s8", "s32", 136, 40, 72},
    {"s8", "s32", 264, 1, 520},
    {"bf16", "f32", 64, 48, 64, Entry::kLtMatmul},
    {"e4m3", "bf16", 64, 48, 64, Entry::kLtMatmul},
};
// The kernels that those do not reach: large tiles, and the other thin ones.
constexpr Product kForcedOnKernel[] = {
    {"f32", "f32", 392, 388, 20},
    {"f16", "f16", 392, 388, 20},
    {"s8", "s32", 392, 388, 36},
    {"s8", "s32", 70, 37, 45, Entry::kGemmEx, false, 1},
    {"bf16", "f32", 264, 4, 136, Entry::kGemmEx, false},
    {"f16", "f32", 16, 1, 16392},
    {"bf16", "f32", 36, 36, 1032},
};
constexpr Product kCaptured = {"f16", "f32", 72, 40, 72};

constexpr Product kAwkward[] = {
    {"s8", "s32", 32, 16, 32, Entry::kGemmEx, true, 1},
    {"s8", "s32", 218, 24, 64},
    {"s8", "s32", 32, 16, 32, Entry::kLtMatmul, false, 1},
    {"bf16", "bf16", 32, 16, 32, Entry::kStridedBatched},
    {"e4m3", "bf16", 32, 16, 32, Entry::kLtMatmul},
    {"e4m3", "bf16", 32, 16, 32, Entry::kLtMatmul, false},
    {"e4m3", "bf16", 32, 16, 21, Entry::kLtMatmul},
};

Check forced_check(plan::Method method, const Product& product, bool as_graph) {
  const auto work = [=](const Machine& machine, Finding&) {
    try {
      expect_right_product(product, machine, as_graph);
    } catch (const CublasError& error) {
      if (method == plan::method::kCublasKernel || !error.is_refusal()) throw;
      throw Skipped("cuBLAS lacks these types on this GPU, so the next fallback serves them");
    }
  };
  return simple_check(method,
                      fmt::format("{}: {}{}", method, product.text(), as_graph ? ", captured" : ""),
                      work, forcing(method));
}

// Tells the reader which calls this GPU refuses.
Check unserved_check(const Product& product) {
  const auto work = [=](const Machine& machine, Finding& finding) {
    try {
      expect_right_product(product, machine);
    } catch (const CublasError& error) {
      if (!error.is_refusal()) throw;
      finding.detail = error.what();
    }
  };
  return simple_check("cublas-refusals", product.text() + ", without gpushim", work);
}

}  // namespace

Checks gemm_checks() {
  Checks checks;
  for (const plan::Method method :
       {plan::method::kCublasRetry, plan::method::kCublasConvert, plan::method::kCublasKernel}) {
    for (const Product& product : kForced) checks.push_back(forced_check(method, product, false));
    // It gives way to the kernel there.
    if (method != plan::method::kCublasConvert)
      checks.push_back(forced_check(method, kCaptured, true));
  }
  for (const Product& product : kForcedOnKernel)
    checks.push_back(forced_check(plan::method::kCublasKernel, product, false));
  for (const Product& product : kAwkward) {
    const auto work = [=](const Machine& machine, Finding&) {
      expect_right_product(product, machine);
    };
    checks.push_back(simple_check("cublas-refusals", product.text(), work, {true}));
  }
  for (const Product& product : kAwkward) checks.push_back(unserved_check(product));
  for (Check& check : checks) check.needs_cublas = true;
  return checks;
}

}  // namespace gpushim::checks
