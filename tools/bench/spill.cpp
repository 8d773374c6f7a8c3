// bench_spill LIBGGML_CUDA PTXAS: the machine code of llama.cpp's kernels that want more shared
// memory than a GPU has, lowered and as the copy that spills.
#include "ptx/spill/spill.hpp"

#include <cstdio>

#include "corpus/corpus.hpp"
#include "image/elf.hpp"

namespace gpushim::bench {
namespace {

using corpus::must;

struct SpilledCase {
  std::string_view name;  // how the mangled one starts
  int sm;
  std::uint64_t threads;
};

constexpr SpilledCase kSpilledCases[] = {
    {"_Z9mul_mat_qIL9ggml_type10ELi80ELb0E", 61, 256},
    {"_Z9mul_mat_qIL9ggml_type12ELi128ELb0E", 61, 256},
    {"_Z18flash_attn_ext_f16ILi128ELi128ELi4ELi2ELb0ELb0E", 61, 128},
    {"_Z18flash_attn_ext_f16ILi128ELi128ELi4ELi2ELb0ELb0E", 75, 128},
};

std::string machine_code_of(const std::string& ptxas, int sm, const std::string& kernel,
                            std::string_view text) {
  const auto made = corpus::run_ptxas(ptxas, fmt::format("sm_{}", sm), text);
  if (!made.failure.empty()) throw std::runtime_error(made.log);
  const image::Elf elf = must(image::read_elf(Bytes(made.product)));
  return fmt::format("{} kB, {} bytes of registers spilled",
                     elf.section(".text." + kernel)->content.size() / 1000,
                     corpus::spilled_bytes(made.log));
}

void measure(const ptx::Module& module, const std::string& kernel, const SpilledCase& one,
             const std::string& ptxas) {
  ptx::Target target = corpus::target_for(one.sm);
  const std::string lowered = must(ptx::lower_kernel(module, kernel, target)).text;
  target.accesses = ptx::Accesses::kPlain;
  const auto copy = ptx::spill_shared(must(ptx::lower_kernel(module, kernel, target)).text, kernel,
                                      {most_shared_bytes(one.sm), one.threads});
  if (!copy) throw std::runtime_error(copy.error().reason);
  const std::string name = demangle(kernel);
  std::printf("%s on sm_%d\n  lowered: %s\n  copy:    %s\n",
              name.substr(0, name.find(">(") + 1).c_str(), one.sm,
              machine_code_of(ptxas, one.sm, kernel, lowered).c_str(),
              machine_code_of(ptxas, one.sm, kernel, copy->text).c_str());
}

}  // namespace
}  // namespace gpushim::bench

int main(int argc, char** argv) try {
  using namespace gpushim;
  if (argc != 3) throw std::runtime_error("usage: bench_spill LIBGGML_CUDA PTXAS");
  const corpus::Library library(argv[1]);
  for (const corpus::Source& source : library.sources) {
    const corpus::Parsed parsed(source);
    for (const bench::SpilledCase& one : bench::kSpilledCases) {
      for (const ptx::SymbolId id : parsed.module.kernels) {
        const std::string_view name = parsed.module.symbols[id].name;
        if (name.starts_with(one.name))
          bench::measure(parsed.module, std::string(name), one, argv[2]);
      }
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
