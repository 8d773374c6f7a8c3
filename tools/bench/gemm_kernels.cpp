// bench_gemm_kernels PTXAS NVDISASM: what the kernels of `cublas-kernel` cost, without a GPU.
#include <cstdio>
#include <regex>

#include "blas/kernels/bodies.hpp"
#include "corpus/corpus.hpp"
#include "image/elf.hpp"
#include "interp/program.hpp"

namespace gpushim::blas {
namespace {

using corpus::must;
namespace interp = simgpu::interp;

struct Card {
  const char* name;
  Hardware hardware;
};
constexpr Card kGtx1080{"GTX 1080", {61, 20}};
constexpr Card kP100{"P100", {60, 56}};
constexpr Card kV100{"V100", {70, 80, true}};
constexpr Card kT4{"T4", {75, 40, true}};
constexpr Card kRtx3090{"RTX 3090", {86, 82, true}};
constexpr Card kRtx5090{"RTX 5090", {120, 170, true}};

struct Workload {
  Card card;
  Type type;
  std::int64_t m, n, k;
  bool transposed = true;  // A, as in a linear layer
  int pad = 0;             // elements after each column
};
constexpr Workload kWorkloads[] = {
    {kGtx1080, Type::kF32, 1024, 1024, 512},  {kGtx1080, Type::kBf16, 1024, 1024, 512},
    {kGtx1080, Type::kI8, 1024, 1024, 512},   {kGtx1080, Type::kI8, 1024, 1024, 512, false, 1},
    {kP100, Type::kI8, 1024, 1024, 512},      {kV100, Type::kF16, 1024, 1024, 512},
    {kV100, Type::kE4m3, 1024, 1024, 512},    {kT4, Type::kI8, 1024, 1024, 512},
    {kRtx3090, Type::kE4m3, 1024, 1024, 512}, {kRtx5090, Type::kI8, 1024, 1024, 512, true, 1},
    {kGtx1080, Type::kBf16, 4096, 1, 4096},   {kGtx1080, Type::kBf16, 4096, 1, 4096, false},
    {kGtx1080, Type::kBf16, 4096, 4, 4096},   {kGtx1080, Type::kI8, 4096, 1, 4096},
    {kP100, Type::kI8, 4096, 1, 4096},        {kV100, Type::kE4m3, 4096, 1, 4096},
    {kP100, Type::kBf16, 64, 64, 16384},
};

// No kernel's path depends on the values, so they are zeros.
class Zeros : public interp::Memory {
 public:
  std::optional<interp::Range> find(std::uint64_t address) const override {
    const interp::Range all{start(), bytes_.size()};
    return address - all.begin < all.size ? std::optional(all) : std::nullopt;
  }
  std::uint64_t allocate(std::size_t size, std::size_t alignment) override {
    used_ = divide_up(start() + used_, alignment) * alignment - start() + size;
    return start() + used_ - size;
  }
  void release(std::uint64_t) override {}

  Matrix matrix(Type type, std::int64_t ld, std::int64_t columns) {
    return dense(allocate(ld * columns * size_of(type), 256), type, ld, ld * columns);
  }

 private:
  std::uint64_t start() const { return reinterpret_cast<std::uint64_t>(bytes_.data()); }

  std::vector<char> bytes_ = std::vector<char>(64 << 20);
  std::size_t used_ = 0;
};

Gemm gemm_of(const Workload& work, Zeros& memory) {
  const Type sum = arithmetic_for(work.type);
  Gemm gemm = scaled_by(constant(1, sum), constant(0, sum));
  std::tie(gemm.m, gemm.n, gemm.k, gemm.sum) = std::tie(work.m, work.n, work.k, sum);
  gemm.a = work.transposed ? memory.matrix(work.type, work.k + work.pad, work.m).transposed()
                           : memory.matrix(work.type, work.m + work.pad, work.k);
  gemm.b = memory.matrix(work.type, work.k + work.pad, work.n);
  gemm.c = gemm.d = memory.matrix(sum, work.m, work.n);
  return gemm;
}

std::uint64_t executed(const Kernel& kernel, const Job& job, Gemm::Block extent, int sm,
                       Zeros& memory) {
  const auto program = must(interp::Program::load(std::array{ptx_of(kernel)}, sm, memory));
  std::uint64_t count = 0;
  const interp::Launch launch{{static_cast<unsigned>(divide_up(extent.rows, kernel.rows)),
                               static_cast<unsigned>(divide_up(extent.columns, kernel.columns)),
                               static_cast<unsigned>(extent.batches)},
                              {static_cast<unsigned>(kernel.threads), 1, 1},
                              0,
                              std::as_bytes(std::span(&job, 1)),
                              &count};
  if (const auto fault = program->run(0, launch)) throw std::runtime_error(fault->message);
  return count;
}

// The first loop is the one along k.
int loop_length(const std::string& listing) {
  static const std::regex kLine(R"(/\*([0-9a-f]{4,})\*/ +(.*?BRA.*0x([0-9a-f]+))?)");
  std::vector<unsigned long> places;
  for (const std::string_view line : split(listing, '\n')) {
    std::cmatch parts;
    if (!std::regex_search(line.begin(), line.end(), parts, kLine)) continue;
    places.push_back(std::stoul(parts[1], nullptr, 16));
    if (!parts[3].matched) continue;
    const unsigned long target = std::stoul(parts[3], nullptr, 16);
    if (target < places.back()) return places.end() - std::ranges::lower_bound(places, target);
  }
  throw std::runtime_error("the listing has no loop");
}

std::string number_in(const std::string& log, const char* pattern) {
  std::smatch found;
  return std::regex_search(log, found, std::regex(pattern)) ? found[1].str() : "?";
}

void measure(const Workload& work, const std::string& ptxas, const std::string& nvdisasm) {
  const Hardware& hardware = work.card.hardware;
  Zeros memory;
  const Gemm gemm = gemm_of(work, memory);
  const Kernel kernel = multiply_kernel(gemm, hardware, false);
  const auto made = corpus::run_ptxas(ptxas, fmt::format("sm_{}", hardware.sm), ptx_of(kernel));
  if (!made.failure.empty()) throw std::runtime_error(made.log);
  const image::Elf cubin = must(image::read_elf(Bytes(made.product)));
  const auto listed = must(toolchain::run_subprocess(
      {nvdisasm, "-b", fmt::format("SM{}", hardware.sm), toolchain::kInputPath},
      cubin.section(fmt::format(".text.{}", kernel.name()))->content.text(),
      std::chrono::minutes(1)));
  const double in_loop = 1.0 * loop_length(listed.log) * kernel.threads /
                         (kernel.rows * kernel.columns * kernel.depth);

  Job job = split_for(gemm, kernel, hardware);
  const Gemm::Block whole{gemm.m, gemm.n, 1};
  std::uint64_t count = 0;
  if (job.parts == 1) {
    count = executed(kernel, job, whole, hardware.sm, memory);
  } else {
    const Job partial =
        partial_sums(job, memory.matrix(gemm.sum, gemm.m, gemm.n * job.parts).address);
    job.gemm.a = partial.gemm.d;
    count = executed(kernel, partial, partial.extent(), hardware.sm, memory) +
            executed(finish_kernel(job), job, whole, hardware.sm, memory);
  }
  const Kernel plain = multiply_kernel(gemm, hardware, true);
  const std::uint64_t in_order = executed(plain, job_for(gemm, plain), whole, hardware.sm, memory);
  const auto products = static_cast<double>(gemm.m * gemm.n * gemm.k);
  std::puts(fmt::format("| {} | {}{}{} | {} × {} × {} | {} | {:.2f} | {}, {} | {:.2f} | {:.2f} |",
                        work.card.name, name_of(work.type).substr(std::size("CUDA_R")),
                        work.transposed ? "" : ", NN", work.pad > 0 ? ", odd `ld`" : "", gemm.m,
                        gemm.n, gemm.k, job.parts, in_loop,
                        number_in(made.log, R"(Used (\d+) registers)"),
                        number_in(made.log, R"((\d+) bytes spill stores)"), count / products,
                        in_order / products)
                .c_str());
}

}  // namespace
}  // namespace gpushim::blas

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: bench_gemm_kernels PTXAS NVDISASM");
  std::puts("| GPU | Operands | m × n × k | Parts | Loop | Registers, spills | Run | Run, plain |");
  std::puts("|---|---|---|---|---|---|---|---|");
  for (const auto& work : gpushim::blas::kWorkloads) gpushim::blas::measure(work, argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_gemm_kernels: %s\n", error.what());
  return 1;
}
