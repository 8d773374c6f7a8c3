#include "blas/own_kernel.hpp"

#include "blas/gpu.hpp"

namespace gpushim::blas {
namespace {

Outcome run_whole(const Gemm& gemm, const Kernel& kernel, CUstream stream) {
  Outcome outcome{Outcome::Kind::kDone};
  Outcome::Kind on_failure = Outcome::Kind::kDeclined;
  each_part(gemm, largest_launch(kernel), [&](const Gemm& part) {
    const Job job = job_for(part, kernel);
    const auto error = launch(kernel, &job, job.extent(), stream);
    if (error) outcome = {on_failure, error->message};
    on_failure = Outcome::Kind::kBroken;
    return !error;
  });
  return outcome;
}

// Each part of k leaves its sums in `scratch`, and a second kernel adds them in order. Only that
// one writes d.
Outcome run_split(Job job, const Hardware& hardware, std::uint64_t scratch, CUstream stream) {
  const Job partial = partial_sums(job, scratch);
  auto error =
      launch(multiply_kernel(partial.gemm, hardware, false), &partial, partial.extent(), stream);
  job.gemm.a = partial.gemm.d;
  if (!error)
    error = launch(finish_kernel(job), &job, {job.gemm.m, job.gemm.n, job.gemm.batches}, stream);
  return error ? Outcome{Outcome::Kind::kDeclined, error->message} : Outcome{Outcome::Kind::kDone};
}

}  // namespace

Outcome run_own_kernel(const Request& request) {
  if (request.gemm.empty()) return {Outcome::Kind::kDone};
  const bool in_order =
      (request.forbids_split_k || request.pedantic) && request.gemm.sum != Type::kI32;
  const Gemm gemm = upright(request.gemm);
  const Hardware hardware = current_hardware();
  const Kernel kernel = multiply_kernel(gemm, hardware, in_order);
  if (kernel.kind == Kernel::Kind::kTiled && gemm.k > kDeepestTile)
    return {Outcome::Kind::kDeclined, "k is too long to be added up in one chain"};
  const Job job = split_for(gemm, kernel, hardware);
  // Scratch would give a graph memory nodes.
  if (job.parts > 1 && !in_order && !is_capturing(request.stream) && has_memory_pools()) {
    const Scratch scratch(gemm.m * gemm.n * job.extent().batches * size_of(gemm.sum),
                          request.stream);
    if (scratch.status() == 0) return run_split(job, hardware, scratch.address(), request.stream);
  }
  return run_whole(gemm, kernel, request.stream);
}

}  // namespace gpushim::blas
