// The machine code of kernels with mma on the GPUs before sm_80.
// docs/internals/lowering-results.md explains each figure.
#include <cstdio>
#include <limits>
#include <list>
#include <map>

#include "lowering.hpp"
#include "products_loops.hpp"
#include "ptx/stub.hpp"
#include "ptx/words.hpp"

namespace gpushim::bench {
namespace {

using corpus::must;

struct ProductKernel {
  const corpus::Source* source;
  std::string name;
  std::string kind;  // of the factors of its first mma
};

std::string kind_of_products(const ptx::Module& module, ptx::SymbolId kernel) {
  std::string kind;
  corpus::each_opcode(module, kernel, [&](std::string_view opcode) {
    if (!kind.empty() || !opcode.starts_with("mma.")) return;
    for (const std::string_view word : split(opcode, '.')) {
      if (ptx::one_of(word, "f16|bf16|tf32|s8")) kind = word;
    }
  });
  return kind;
}

void add_kernels(const corpus::Library& library, std::vector<ProductKernel>& kernels) {
  for (const corpus::Source& source : library.sources) {
    std::string text = must(image::unpack(source.ptx));
    if (text.find("mma.s") == std::string::npos) continue;
    const corpus::Parsed parsed(std::move(text));
    for (const ptx::SymbolId id : parsed.module.kernels) {
      std::string kind = kind_of_products(parsed.module, id);
      if (!kind.empty() && !ptx::is_stub(parsed.module, id))
        kernels.push_back({&source, std::string(parsed.module.symbols[id].name), std::move(kind)});
    }
  }
}

class Figures {
 public:
  void add(std::string_view what, int sm, std::string_view kind, double value) {
    std::printf(" %s on %d %.2f;", std::string(what).c_str(), sm, value);
    values_[fmt::format("{}, sm_{}, {}", what, sm, kind)].push_back(value);
  }
  void add_to_group(std::string_view what, int sm, std::string_view group, double value) {
    values_[fmt::format("{}, sm_{}, {}", what, sm, group)].push_back(value);
  }

  void print() {
    for (auto& [name, values] : values_) {
      std::ranges::sort(values);
      std::printf("%-36s %3zu kernels, median %7.2f, 90th percentile %7.2f\n", name.c_str(),
                  values.size(), median(values), values[(values.size() - 1) * 9 / 10]);
    }
  }

 private:
  std::map<std::string, std::vector<double>> values_;
};

struct Tools {
  std::string ptxas, nvdisasm;
};

void add_loop_costs(const Tools& tools, const std::string& cubin, int sm, std::string_view kind,
                    Figures& figures) {
  const bool is_half = ptx::one_of(kind, "f16|bf16");
  if (!is_half && (kind != "s8" || sm < 61)) return;
  const auto listing = must(toolchain::run_subprocess({tools.nvdisasm, "-c", toolchain::kInputPath},
                                                      cubin, std::chrono::hours(1)));
  // A kernel whose products are in no such loop counts as the worst.
  constexpr double kWorst = std::numeric_limits<double>::infinity();
  const LoopCosts costs = loop_costs(listing.log).value_or(LoopCosts{kWorst, kWorst});
  figures.add("inner loop", sm, is_half ? "half" : kind, costs.inner);
  figures.add("outer loop", sm, is_half ? "half" : kind, costs.outer);
}

// False if some GPU is refused the kernel.
bool measure(const Tools& tools, const ProductKernel& kernel, const std::vector<int>& gpus,
             Figures& figures) {
  const corpus::Parsed parsed(*kernel.source);
  const auto lower = [&](int sm) {
    return must(ptx::lower_kernel(parsed.module, kernel.name, corpus::target_for(sm)));
  };
  if (corpus::is_refused(lower(60))) return false;
  const auto compile = [&](int sm) {
    auto made = corpus::run_ptxas(tools.ptxas, fmt::format("sm_{}", sm), lower(sm).text);
    if (!made.failure.empty()) throw std::runtime_error(kernel.name + ": " + made.log);
    return made;
  };
  std::size_t yardstick = corpus::native_size(*kernel.source, kernel.name, 80);
  if (yardstick == 0) yardstick = corpus::code_size(compile(80).product, kernel.name);
  std::printf("%.150s\n  %s:", demangle(kernel.name).c_str(), kernel.kind.c_str());
  for (const int sm : gpus) {
    const toolchain::Finished made = compile(sm);
    figures.add("spilled bytes", sm, "all", corpus::spilled_bytes(made.log));
    const double size = 1.0 * corpus::code_size(made.product, kernel.name) / yardstick;
    figures.add("size", sm, "all", size);
    if (sm >= 70) figures.add_to_group("size", sm, kernel.kind, size);
    if (sm < 70) add_loop_costs(tools, made.product, sm, kernel.kind, figures);
  }
  std::printf("\n");
  return true;
}

int run(const std::vector<std::string>& words) {
  const auto count = words.size() < 5 ? std::nullopt : parse_number<std::size_t>(words[2]);
  if (!count) throw std::runtime_error("usage: PTXAS NVDISASM COUNT SM,... LIBRARY...");
  std::vector<int> gpus;
  for (const std::string_view sm : split(words[3], ','))
    gpus.push_back(parse_number<int>(sm).value());
  std::list<corpus::Library> libraries(words.begin() + 4, words.end());
  std::vector<ProductKernel> kernels;
  for (const corpus::Library& library : libraries) add_kernels(library, kernels);

  Figures figures;
  std::size_t measured = 0;
  for (const std::size_t pick : corpus::sample(kernels.size(), kernels.size(), kSeed)) {
    if (measured == *count) break;
    measured += measure({words[0], words[1]}, kernels[pick], gpus, figures);
  }
  std::printf("%zu of %zu kernels with mma; sizes are against sm_80's\n", measured, kernels.size());
  figures.print();
  return 0;
}

}  // namespace
}  // namespace gpushim::bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  return gpushim::bench::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_products: %s\n", error.what());
  return 2;
}
