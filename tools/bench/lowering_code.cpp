// The machine code of lowered kernels against that of the library's own build for the same GPU.
#include <cstdio>

#include "image/elf.hpp"
#include "lowering.hpp"

namespace gpushim::bench {
namespace {

using corpus::must;

struct Candidate {
  const corpus::Source* source;
  const std::string* name;
};

std::size_t code_size(const std::string& cubin, const std::string& kernel) {
  const image::Elf elf = must(image::read_elf(Bytes(cubin)));
  const image::Section* text = elf.section(".text." + kernel);
  return text != nullptr ? text->content.size() : 0;
}

std::size_t native_size(const Candidate& kernel, int sm) {
  for (const image::Image& image : kernel.source->container.images) {
    if (image.kind == image::Kind::kCubin && image.arch == Arch{sm})
      return code_size(must(image::unpack(image)), *kernel.name);
  }
  return 0;
}

// Where a kernel is compiled out for a GPU, what is left there is no yardstick.
bool has_native_code(const Candidate& kernel, int sm) {
  constexpr std::size_t kStubIsSmallerBy = 10;
  return native_size(kernel, sm) * kStubIsSmallerBy >
         native_size(kernel, kernel.source->ptx.arch.sm);
}

// From "0 bytes stack frame, 8 bytes spill stores", for the kernel and each function.
double spilled_bytes(std::string_view log) {
  double bytes = 0;
  for (const std::string_view piece : split(log, ',')) {
    if (piece.ends_with(" bytes spill stores"))
      bytes += parse_number<int>(split(piece, ' ').front()).value();
  }
  return bytes;
}

// Compares kernels, in a seeded order, that work natively on `yardstick`.
void compare(const Bench& bench, const std::vector<Candidate>& kernels, int sm, int yardstick,
             std::size_t count) {
  constexpr std::size_t kMostTries = 200;
  std::vector<double> ratios;
  std::vector<double> spills;
  std::string worst;
  for (const std::size_t pick : corpus::sample(kernels.size(), count + kMostTries, kSeed)) {
    const Candidate& kernel = kernels[pick];
    if (ratios.size() == count) break;
    if (!has_native_code(kernel, yardstick)) continue;
    const corpus::Parsed parsed(*kernel.source);
    const auto lowered =
        must(ptx::lower_kernel(parsed.module, *kernel.name, corpus::target_for(sm)));
    if (corpus::is_refused(lowered)) continue;
    const auto made = corpus::run_ptxas(bench.ptxas, fmt::format("sm_{}", sm), lowered.text);
    if (!made.failure.empty())
      throw std::runtime_error(fmt::format("{}: {}", *kernel.name, made.log));
    ratios.push_back(1.0 * code_size(made.product, *kernel.name) / native_size(kernel, yardstick));
    if (ratios.back() == std::ranges::max(ratios)) worst = demangle(*kernel.name);
    spills.push_back(spilled_bytes(made.log));
  }
  std::printf("  sm_%d against native sm_%d: %zu kernels", sm, yardstick, ratios.size());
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
  std::vector<Candidate> with_mma;
  for (const Module& module : bench.modules) {
    for (const Kernel& kernel : module.working)
      (kernel.has_mma ? with_mma : plain).push_back({module.source, &kernel.name});
  }
  std::printf("Machine code without mma, sampled from %zu kernels\n", plain.size());
  for (const int sm : {60, 70, 75, 80}) compare(bench, plain, sm, sm, bench.sample);
  // These take far longer to compile. Before sm_80 the native build has a stub for them, or an
  // assertion in place of each mma.
  std::printf("Machine code with mma, sampled from %zu kernels\n", with_mma.size());
  for (const int sm : {60, 70, 75, 80}) compare(bench, with_mma, sm, 80, (bench.sample + 9) / 10);
}

}  // namespace gpushim::bench
