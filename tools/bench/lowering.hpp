#pragma once

#include "corpus/corpus.hpp"

namespace gpushim::bench {

inline constexpr unsigned kSeed = 1;

struct Kernel {
  std::string name;
  bool has_mma = false;
};

struct Module {
  const corpus::Source* source = nullptr;
  std::size_t kernels = 0;
  std::vector<Kernel> working;  // those that are not stubs
};

struct Bench {
  std::string ptxas;
  std::vector<Module> modules;  // those with a working kernel, smallest first
  std::size_t sample = 0;       // kernels of each kind whose machine code is compared
};

inline double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Each prints its figures.
void measure_rewriter(const Bench& bench);
void measure_cache(const Bench& bench);
void measure_first_launch(const Bench& bench);
void measure_machine_code(const Bench& bench);

}  // namespace gpushim::bench
