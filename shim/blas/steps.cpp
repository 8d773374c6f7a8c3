#include "blas/steps.hpp"

#include <algorithm>
#include <new>

#include "api/functions.hpp"
#include "base/text.hpp"
#include "blas/convert.hpp"
#include "blas/gpu.hpp"
#include "blas/library.hpp"
#include "blas/own_kernel.hpp"
#include "trace/settings.hpp"

namespace gpushim::blas {
namespace {

using Kind = Outcome::Kind;

constexpr std::int64_t kCostlyCopy = 1 << 16;  // elements

Outcome ask_again(const Request& request, Step step) {
  const auto status = request.ask_again(step);
  if (!status) return {Kind::kNotApplicable};
  if (*status == 0) return {Kind::kDone};
  return {
      is_refusal(*status) ? Kind::kDeclined : Kind::kBroken,
      fmt::format("asking again failed with {}", api::status_name(api::Library::kCublas, *status))};
}

}  // namespace

plan::Method forced_method() {
  const trace::Settings& settings = trace::settings();
  return settings.repair == plan::Mode::kOff ? plan::Method{} : settings.force_gemm;
}

std::array<StepRow, kSteps.size()> steps_for(const Gemm& gemm) {
  auto steps = kSteps;
  // A conversion would read the large operand, write it and read it again.
  if (is_thin(gemm) && gemm.k > 0 && std::max(gemm.m, gemm.n) >= divide_up(kCostlyCopy, gemm.k)) {
    std::rotate(steps.begin() + static_cast<int>(Step::kConvertNarrow), steps.end() - 1,
                steps.end());
  }
  return steps;
}

Outcome run_step(const Request& request, Step step) try {
  if (request.forbids_split_k && step != Step::kKernel)
    return {Kind::kDeclined, "the program forbids splitting k, which cuBLAS might do"};
  if (step < Step::kConvertNarrow) return ask_again(request, step);
  if (step == Step::kKernel) return run_own_kernel(request);
  if (is_capturing(request.stream)) {
    return {Kind::kDeclined,
            "its scratch memory would keep the graph that is being captured from "
            "being cloned, nested or instantiated twice"};
  }
  // A forced conversion is there to be tested, so it converts all that it can.
  const bool forced = !forced_method().empty();
  if (forced && step != Step::kConvertWide) return {Kind::kNotApplicable};
  return convert(request, step, forced);
} catch (const std::bad_alloc&) {
  return {Kind::kBroken, "out of memory"};
}

}  // namespace gpushim::blas
