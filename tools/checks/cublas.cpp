#include "checks/cublas.hpp"

#include <dlfcn.h>

#include <cstring>

#include "api/functions.hpp"
#include "cases/numbers.hpp"
#include "real/objects.hpp"

namespace gpushim::checks {
namespace {

// From NVIDIA's headers, which the build does not need.
constexpr int kNotInitialized = 1, kAllocationFailed = 3, kInvalidValue = 7, kArchMismatch = 8,
              kNotSupported = 15;
constexpr int kFullPrecisionReduction = 16, kDefaultAlgorithm = -1, kTransposeA = 3;

int code_of(std::string_view type) {
  static const std::map<std::string_view, int> codes = {
      {"f32", 0}, {"f64", 1}, {"f16", 2}, {"s8", 3}, {"s32", 10}, {"bf16", 14}, {"e4m3", 28}};
  return codes.at(type);
}

int compute_code_of(std::string_view type) { return type == "f64" ? 70 : type == "s32" ? 72 : 68; }

class Cublas {
 public:
  explicit Cublas(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW)) {
    if (library_ == nullptr) throw Skipped(dlerror());
    call("cublasCreate_v2", &handle);
    // Otherwise cuBLAS may add the pieces of a long sum in the result's type.
    call("cublasSetMathMode", handle, kFullPrecisionReduction);
  }

  void* function(const char* name) const {
    void* const found = dlsym(library_, name);
    if (found == nullptr) throw Skipped(fmt::format("this cuBLAS has no {}", name));
    return found;
  }

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int status = reinterpret_cast<int (*)(Arguments...)>(function(name))(arguments...);
    if (status == kNotInitialized || status == kAllocationFailed)
      throw Skipped("cuBLAS did not start: the GPU may be full");
    if (status != 0) throw CublasError(name, status);
  }

  void* handle = nullptr;

 private:
  void* library_;
};

const Cublas& cublas_of(const Machine& machine) {
  if (machine.cublas.empty())
    throw Skipped(
        "found no cuBLAS that starts on this GPU, in the Python environment or the system");
  static const Cublas cublas(machine.cublas);
  // cuBLAS's own right answer must not pass for a fallback's.
  const auto owner = real::object_at(cublas.function("cublasGemmEx"));
  if (getenv("GPUSHIM_FORCE_GEMM") != nullptr && owner &&
      owner->symbols().find("gpushim_version") == nullptr)
    throw Skipped("the shim does not get this process's calls of cuBLAS");
  return cublas;
}

std::size_t size_of(std::string_view type) { return cases::Type::named(type).bits / 8; }

cases::Bytes encoded(const std::vector<int>& numbers, std::string_view name) {
  const cases::Type type = cases::Type::named(name);
  const std::size_t size = type.bits / 8;
  cases::Bytes bytes(numbers.size() * size);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const cases::u64 bits = type.format ? type.format->encode(numbers[i]) : numbers[i];
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

// Of A as it is stored.
int rows_of_a(const Product& p) { return p.transposes_a ? p.k : p.m; }
int columns_of_a(const Product& p) { return p.transposes_a ? p.m : p.k; }
int lda_of(const Product& p) { return rows_of_a(p) + p.padding; }

struct Operands {
  void *a, *b, *c;
  const void *alpha, *beta;
};

// The few descriptors are left to the end of the process.
void matmul(const Cublas& cublas, const Product& p, std::string_view scale, const Operands& on,
            void* stream) {
  const auto layout = [&](std::string_view type, std::uint64_t rows, std::uint64_t columns,
                          std::int64_t leading) {
    void* made = nullptr;
    cublas.call("cublasLtMatrixLayoutCreate", &made, code_of(type), rows, columns, leading);
    return made;
  };
  void *handle = nullptr, *operation = nullptr;
  const int transpose = p.transposes_a ? 1 : 0;
  cublas.call("cublasLtCreate", &handle);
  cublas.call("cublasLtMatmulDescCreate", &operation, compute_code_of(scale), code_of(scale));
  cublas.call("cublasLtMatmulDescSetAttribute", operation, kTransposeA, &transpose,
              sizeof transpose);
  void* const result = layout(p.output, p.m, p.n, p.m);
  cublas.call("cublasLtMatmul", handle, operation, on.alpha, on.a,
              layout(p.input, rows_of_a(p), columns_of_a(p), lda_of(p)), on.b,
              layout(p.input, p.k, p.n, p.k), on.beta, on.c, result, on.c, result, nullptr, nullptr,
              std::size_t{0}, stream);
}

void multiply(const Cublas& cublas, const Product& p, Operands on, void* stream) {
  const std::string_view scale = p.output == "f64" || p.output == "s32" ? p.output : "f32";
  const cases::Bytes alpha = encoded({2}, scale), beta = encoded({-1}, scale);
  on.alpha = alpha.data();
  on.beta = beta.data();
  if (p.entry == Product::Entry::kLtMatmul) return matmul(cublas, p, scale, on, stream);
  const int in = code_of(p.input), out = code_of(p.output), transpose = p.transposes_a ? 1 : 0;
  cublas.call("cublasSetStream_v2", cublas.handle, stream);
  if (p.entry == Product::Entry::kGemmEx) {
    return cublas.call("cublasGemmEx", cublas.handle, transpose, 0, p.m, p.n, p.k, on.alpha, on.a,
                       in, lda_of(p), on.b, in, p.k, on.beta, on.c, out, p.m,
                       compute_code_of(scale), kDefaultAlgorithm);
  }
  // The same product, as two batches that each have half of B and C.
  const int half = p.n / 2;
  cublas.call("cublasGemmStridedBatchedEx", cublas.handle, transpose, 0, p.m, half, p.k, on.alpha,
              on.a, in, lda_of(p), 0LL, on.b, in, p.k, 1LL * p.k * half, on.beta, on.c, out, p.m,
              1LL * p.m * half, 2, compute_code_of(scale), kDefaultAlgorithm);
}

}  // namespace

std::string Product::text() const {
  constexpr const char* kEntries[] = {"GemmEx", "GemmStridedBatchedEx", "LtMatmul"};
  return fmt::format("{} of {} to {}, {} x {} x {}{}{}", kEntries[static_cast<int>(entry)], input,
                     output, m, n, k, transposes_a ? "" : ", NN", padding == 0 ? "" : ", odd lda");
}

CublasError::CublasError(const char* function, int code)
    : runtime_error(
          fmt::format("{} gave {}", function, api::status_name(api::Library::kCublas, code))),
      status(code) {}

bool CublasError::is_refusal() const {
  return status == kInvalidValue || status == kArchMismatch || status == kNotSupported;
}

Process forcing(std::string_view method) {
  return {true, {{"GPUSHIM_FORCE_GEMM", std::string(method)}}};
}

bool cublas_starts(const std::string& path) try {
  start_gpu();
  const Cublas cublas(path);
  return true;
} catch (const std::runtime_error&) {
  return false;
}

// Elements are small integers, so every sum is exact in any order, and the result is rounded once.
void expect_right_product(const Product& p, const Machine& machine, bool as_graph) {
  const Cublas& cublas = cublas_of(machine);
  cases::Random random = cases::seeded_by(p.text());
  const auto draw = [&](int count) {
    std::vector<int> numbers(count);
    for (int& number : numbers) number = static_cast<int>(random() % 16) - 8;
    return numbers;
  };
  const int lda = lda_of(p);
  const std::vector<int> a = draw(lda * columns_of_a(p)), b = draw(p.k * p.n);
  std::vector<int> c = draw(p.m * p.n);
  const Buffer on_a(encoded(a, p.input)), on_b(encoded(b, p.input)), on_c(encoded(c, p.output));
  const auto work = [&](void* stream) { multiply(cublas, p, {*on_a, *on_b, *on_c}, stream); };
  as_graph ? run_as_graph(work) : work(nullptr);

  const int step = p.transposes_a ? 1 : lda;
  for (int at = 0; at < p.m * p.n; ++at) {
    const int *row = &a[at % p.m * (p.transposes_a ? lda : 1)], *column = &b[at / p.m * p.k];
    int sum = 0;
    for (int i = 0; i < p.k; ++i) sum += row[i * step] * column[i];
    c[at] = 2 * sum - c[at];
  }
  const cases::Bytes found = on_c.content(), wanted = encoded(c, p.output);
  if (found == wanted) return;
  // A zero may have either sign.
  const cases::Type type = cases::Type::named(p.output);
  for (int at = 0; at < p.m * p.n; ++at) {
    const auto value_in = [&](const cases::Bytes& bytes) {
      return type.value(matrix_cases::get_bits(bytes, std::size_t{1} * at * type.bits, type.bits));
    };
    if (value_in(found) == value_in(wanted)) continue;
    throw WrongResult(fmt::format("row {} of column {} is {}, not {}", at % p.m, at / p.m,
                                  value_in(found), value_in(wanted)));
  }
}

double time_product(const Product& p, const Machine& machine) {
  // In every type this is a small number. A GPU that multiplies zeros runs cooler, and faster.
  constexpr unsigned char kFill = 0x21;
  const Cublas& cublas = cublas_of(machine);
  const Buffer a(size_of(p.input) * p.m * p.k, kFill), b(size_of(p.input) * p.k * p.n, kFill);
  const Buffer c(size_of(p.output) * p.m * p.n);
  return milliseconds_of([&] { multiply(cublas, p, {*a, *b, *c}, nullptr); });
}

}  // namespace gpushim::checks
