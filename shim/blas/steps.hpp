#pragma once

#include <array>

#include "blas/request.hpp"
#include "plan/names.hpp"

namespace gpushim::blas {

struct StepRow {
  Step step;
  plan::Method method;
  std::string_view detail;
};

inline constexpr auto kSteps = std::to_array<StepRow>({
    {Step::kBridge, plan::method::kLibrary, "gave cuBLAS 10 the compute type in its own form"},
    {Step::kRetry, plan::method::kCublasRetry, "asked for the default algorithm and plain math"},
    {Step::kRetryOtherEntry, plan::method::kCublasRetry, "used another entry point"},
    {Step::kRetrySgemmEx, plan::method::kCublasRetry, "used cublasSgemmEx"},
    {Step::kConvertNarrow, plan::method::kCublasConvert,
     "multiplied padded and aligned operands, and finished the result from their sums"},
    {Step::kConvertToHalf, plan::method::kCublasConvert,
     "multiplied f16 copies with f32 sums, and rounded once"},
    {Step::kConvertWide, plan::method::kCublasConvert,
     "multiplied padded and aligned operands at full width, and rounded once"},
    {Step::kKernel, plan::method::kCublasKernel, "ran gpushim's own GEMM kernel"},
});

// In the order in which they are tried.
std::array<StepRow, kSteps.size()> steps_for(const Gemm& gemm);

// The method of GPUSHIM_FORCE_GEMM; empty if there is none, or repairs are off.
plan::Method forced_method();

Outcome run_step(const Request& request, Step step);

}  // namespace gpushim::blas
