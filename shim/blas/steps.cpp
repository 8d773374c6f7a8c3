#include "blas/steps.hpp"

#include <new>

#include "api/functions.hpp"
#include "base/text.hpp"
#include "blas/convert.hpp"
#include "blas/gpu.hpp"
#include "blas/library.hpp"
#include "trace/settings.hpp"

namespace gpushim::blas {
namespace {

using Kind = Outcome::Kind;

Outcome ask_again(const Request& request, Step step) {
  const auto status = request.ask_again(step);
  if (!status) return {Kind::kNotApplicable};
  if (*status == 0) return {Kind::kDone};
  return {
      is_refusal(*status) ? Kind::kDeclined : Kind::kBroken,
      fmt::format("asking again failed with {}", api::status_name(api::Library::kCublas, *status))};
}

Outcome run_kernel(const Request& request) {
  const Kernel kernel = multiply_kernel(request.gemm);
  Outcome outcome{Kind::kDone};
  Kind on_failure = Kind::kDeclined;
  each_part(request.gemm, largest_launch(kernel), [&](const Gemm& part) {
    const auto error = launch(kernel, &part, {part.m, part.n, part.batches}, request.stream);
    if (error) outcome = {on_failure, error->message};
    on_failure = Kind::kBroken;
    return !error;
  });
  return outcome;
}

}  // namespace

plan::Method forced_method() {
  const trace::Settings& settings = trace::settings();
  return settings.repair == plan::Mode::kOff ? plan::Method{} : settings.force_gemm;
}

Outcome run_step(const Request& request, Step step) try {
  if (request.forbids_split_k && step != Step::kKernel)
    return {Kind::kDeclined, "the program forbids splitting k, which cuBLAS might do"};
  if (step < Step::kConvertNarrow) return ask_again(request, step);
  if (step == Step::kKernel)
    return request.gemm.empty() ? Outcome{Kind::kDone} : run_kernel(request);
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
