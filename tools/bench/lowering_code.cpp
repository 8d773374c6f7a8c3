// The machine code of lowered kernels against that of the library's own build for the same GPU.
#include <cstdio>

#include "lowering.hpp"

namespace gpushim::bench {
namespace {

using corpus::must;

struct Candidate {
  const corpus::Source* source;
  const std::string* name;
};

// Where a kernel is compiled out for a GPU, what is left there is no yardstick.
bool has_native_code(const Candidate& kernel, int sm) {
  constexpr std::size_t kStubIsSmallerBy = 10;
  return corpus::native_size(*kernel.source, *kernel.name, sm) * kStubIsSmallerBy >
         corpus::native_size(*kernel.source, *kernel.name, kernel.source->ptx.arch.sm);
}

// Compares kernels, in a seeded order, that work natively on `sm`.
void compare(const Bench& bench, const std::vector<Candidate>& kernels, int sm) {
  const std::size_t count = bench.sample;
  constexpr std::size_t kMostTries = 200;
  std::vector<double> ratios;
  std::vector<double> spills;
  std::string worst;
  for (const std::size_t pick : corpus::sample(kernels.size(), count + kMostTries, kSeed)) {
    const Candidate& kernel = kernels[pick];
    if (ratios.size() == count) break;
    if (!has_native_code(kernel, sm)) continue;
    const corpus::Parsed parsed(*kernel.source);
    const auto lowered =
        must(ptx::lower_kernel(parsed.module, *kernel.name, corpus::target_for(sm)));
    if (corpus::is_refused(lowered)) continue;
    const auto made = corpus::run_ptxas(bench.ptxas, fmt::format("sm_{}", sm), lowered.text);
    if (!made.failure.empty())
      throw std::runtime_error(fmt::format("{}: {}", *kernel.name, made.log));
    ratios.push_back(1.0 * corpus::code_size(made.product, *kernel.name) /
                     corpus::native_size(*kernel.source, *kernel.name, sm));
    if (ratios.back() == std::ranges::max(ratios)) worst = demangle(*kernel.name);
    spills.push_back(corpus::spilled_bytes(made.log));
  }
  std::printf("  sm_%d: %zu kernels", sm, ratios.size());
  if (!ratios.empty()) {
    std::printf(", size median %.2f, most %.2f times; %td spill, median %.0f, most %.0f bytes",
                median(ratios), std::ranges::max(ratios),
                std::ranges::count_if(spills, [](double bytes) { return bytes > 0; }),
                median(spills), std::ranges::max(spills));
    std::printf("\n    grew most: %.150s", worst.c_str());
  }
  std::printf("\n");
}

}  // namespace

void measure_machine_code(const Bench& bench) {
  std::vector<Candidate> plain;
  for (const Module& module : bench.modules) {
    for (const Kernel& kernel : module.working) {
      if (!kernel.has_mma) plain.push_back({module.source, &kernel.name});
    }
  }
  std::printf("Machine code without mma, sampled from %zu kernels\n", plain.size());
  for (const int sm : {60, 70, 75, 80}) compare(bench, plain, sm);
}

}  // namespace gpushim::bench
