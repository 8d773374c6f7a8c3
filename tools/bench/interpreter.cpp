// bench_interpreter FILE.ptx SM [KERNEL]: the speed of simgpu's interpreter on the kernels of
// interpreter_kernels.cu, in CPU time, and a digest of what each computes.
#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>

#include "interp/program.hpp"

namespace {

using namespace simgpu::interp;

struct Workload {
  std::string_view kernel;
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  int n;
};
constexpr Workload kWorkloads[] = {{"tiled_product", {16, 16, 1}, {16, 16, 1}, 256},
                                   {"elementwise", {4096, 1, 1}, {256, 1, 1}, 1'000'000},
                                   {"softmax", {1024, 1, 1}, {32, 4, 1}, 200},
                                   {"quantized_dot", {1024, 1, 1}, {32, 4, 1}, 256},
                                   {"tensor_cores", {8, 1, 1}, {128, 1, 1}, 2}};
constexpr std::size_t kFloats = 1 << 20;
constexpr int kRuns = 5;

class TwoArrays : public Memory {
 public:
  TwoArrays() {
    std::uint32_t state = 1;
    for (float& value : in) {
      state = state * 1664525 + 1013904223;
      value = static_cast<float>(state >> 8) / 0x1p22F - 2;
    }
  }
  std::optional<Range> find(std::uint64_t address) const override {
    for (const std::vector<float>* array : {&in, &out}) {
      const Range range{reinterpret_cast<std::uint64_t>(array->data()), kFloats * sizeof(float)};
      if (address - range.begin < range.size) return range;
    }
    return std::nullopt;
  }
  // The kernels have no variables.
  std::uint64_t allocate(std::size_t, std::size_t) override { std::abort(); }
  void release(std::uint64_t) override {}

  std::vector<float> in = std::vector<float>(kFloats);
  std::vector<float> out = std::vector<float>(kFloats);
};

// FNV-1a, a word at a time.
std::uint64_t digest(const std::vector<float>& values) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const float value : values)
    hash = (hash ^ std::bit_cast<std::uint32_t>(value)) * 0x100000001b3;
  return hash;
}

bool measure(Program& program, TwoArrays& memory, const Workload& workload) {
  const auto kernels = program.kernels();
  const auto kernel = std::ranges::find(kernels, workload.kernel, &Kernel::name);
  const std::array<std::uint64_t, 3> parameters{reinterpret_cast<std::uint64_t>(memory.in.data()),
                                                reinterpret_cast<std::uint64_t>(memory.out.data()),
                                                static_cast<std::uint64_t>(workload.n)};
  std::ranges::fill(memory.out, 0);
  std::uint64_t instructions = 0;
  double seconds = 1e9;
  for (int run = 0; run < kRuns; ++run) {
    const std::clock_t start = std::clock();
    const auto fault = program.run(
        kernel - kernels.begin(),
        {workload.grid, workload.block, 0, std::as_bytes(std::span(parameters)), &instructions});
    if (fault) {
      std::fprintf(stderr, "%s\n", fault->message.c_str());
      return false;
    }
    seconds = std::min(seconds, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::printf("%-14s %7.1f ms %6.0f million thread-instructions a second, digest %016" PRIx64 "\n",
              kernel->name.c_str(), seconds * 1e3,
              static_cast<double>(instructions) / seconds / 1e6, digest(memory.out));
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  std::ostringstream text;
  if (argc < 3 || !(text << std::ifstream(argv[1]).rdbuf())) {
    std::fputs("usage: bench_interpreter FILE.ptx SM [KERNEL]\n", stderr);
    return 2;
  }
  TwoArrays memory;
  const std::array units{text.str()};
  const auto program =
      Program::load(units, static_cast<int>(std::strtol(argv[2], nullptr, 10)), memory);
  if (!program) {
    std::fprintf(stderr, "%s\n", program.error().message.c_str());
    return 1;
  }
  for (const Workload& workload : kWorkloads) {
    if (argc > 3 && workload.kernel != argv[3]) continue;
    if (!measure(**program, memory, workload)) return 1;
  }
}
