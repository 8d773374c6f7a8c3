#include "simgpu/blas/product.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <vector>

#include "base/text.hpp"
#include "simgpu/blas/device.hpp"
#include "simgpu/blas/library.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu::blas {
namespace {

char* element(const Matrix& matrix, Index batch, Index row, Index column) {
  const void* first =
      matrix.indirect ? static_cast<const void* const*>(matrix.data)[batch] : matrix.data;
  const Index offset = row * matrix.row_step + column * matrix.column_step +
                       (matrix.indirect ? 0 : batch * matrix.batch_step);
  return const_cast<char*>(static_cast<const char*>(first)) + offset * size_of(matrix.type);
}

Matrix as_column(const Factor& factor) {
  return {factor.type, factor.data, factor.step, 0, factor.batch_step};
}

double read(const Factor& factor, Index batch, Index i) {
  if (factor.data == nullptr) return factor.value;
  return load(factor.type, element(as_column(factor), batch, i, 0));
}

// Row by row.
std::vector<double> read(const Product& product, const Matrix& matrix, Index batch, Index rows) {
  std::vector<double> values;
  values.reserve(rows * product.k);
  for (Index row = 0; row < rows; ++row) {
    for (Index i = 0; i < product.k; ++i) {
      const double value = load(matrix.type, element(matrix, batch, row, i));
      values.push_back(narrowed(value, product.compute.narrowing));
    }
  }
  return values;
}

// Each partial sum is rounded to the compute type, so that too narrow a type shows.
double dot(const double* a, const double* b, Index k, Type type) {
  double sum = 0;
  for (Index i = 0; i < k; ++i) {
    sum += a[i] * b[i];
    if (type == kF32) sum = static_cast<float>(sum);
    if (type == kF16) sum = narrowed(sum, Narrowing::kF16);
  }
  return sum;
}

double activated(double x, Activation activation) {
  if (activation == Activation::kRelu) return x < 0 ? 0 : x;
  if (activation == Activation::kNone) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double wrapped_to_i32(double alpha, double sum, double beta, double old) {
  const auto low = [](double value) { return static_cast<std::uint32_t>(std::llrint(value)); };
  return static_cast<std::int32_t>(low(alpha) * low(sum) + low(beta) * low(old));
}

// An element of D before its scale.
double combine(const Product& product, Index batch, Index row, Index column, double sum) {
  const double alpha = read(product.alpha, batch, row);
  const double beta = read(product.beta, batch, row);
  const double old = beta == 0 ? 0 : load(product.c.type, element(product.c, batch, row, column));
  if (product.d.type == kI32) return wrapped_to_i32(alpha, sum, beta, old);
  const double scale = read(product.scale_a, batch, row) * read(product.scale_b, batch, column);
  const double value = (alpha == 0 ? 0 : alpha * scale * sum) +
                       beta * read(product.scale_c, batch, 0) * old +
                       read(product.bias, batch, row);
  return activated(value, product.activation);
}

void run(const Product& product) {
  double largest = 0;
  for (Index batch = 0; batch < product.batches; ++batch) {
    const auto a = read(product, product.a, batch, product.m);
    const auto b = read(product, transposed(product.b), batch, product.n);
    for (Index column = 0; column < product.n; ++column) {
      for (Index row = 0; row < product.m; ++row) {
        const Index k = product.k;
        const double sum = dot(a.data() + row * k, b.data() + column * k, k, product.compute.sum);
        const double value = combine(product, batch, row, column, sum);
        largest = std::max(largest, std::abs(value));
        store(product.d.type, element(product.d, batch, row, column),
              value * read(product.scale_d, batch, 0));
      }
    }
  }
  if (product.amax != nullptr) *product.amax = static_cast<float>(largest);
}

void check_bytes(const char* name, const void* begin, Index size, Index alignment) {
  const bool aligned = is_aligned(begin, alignment);
  if (aligned && is_allocated(begin, size)) return;
  warn(fmt::format("cuBLAS would fault: {}{}", name,
                   aligned ? " is not within one allocation." : " is misaligned."));
  demand(false, kExecutionFailed);
}

void check_memory(const Product& product, bool captured) {
  const auto check = [&](const char* name, const Matrix& matrix, Index rows, Index columns,
                         Index alignment = 1) {
    if (rows == 0 || columns == 0) return;
    if (matrix.indirect) {
      check_bytes(name, matrix.data, product.batches * Index{sizeof(void*)}, sizeof(void*));
      // The graph may fill the array itself. Otherwise simgpu has done all earlier work by now.
      if (captured) return;
    }
    const Index size = size_of(matrix.type);
    const Index span = (rows - 1) * matrix.row_step + (columns - 1) * matrix.column_step + 1;
    // Evenly spaced matrices lie between the first and the last.
    const Index skip = matrix.indirect ? 1 : std::max<Index>(product.batches - 1, 1);
    for (Index batch = 0; batch < product.batches; batch += skip) {
      check_bytes(name, element(matrix, batch, 0, 0), span * size, std::max(size, alignment));
    }
  };
  const auto check_factor = [&](const char* name, const Factor& factor, Index length) {
    if (factor.data != nullptr) check(name, as_column(factor), length, 1);
  };
  check("A", product.a, product.m, product.k, product.input_alignment);
  check("B", product.b, product.k, product.n, product.input_alignment);
  if (!product.beta.is_zero()) check("C", product.c, product.m, product.n);
  if (!product.result_on_host) check("the result", product.d, product.m, product.n);
  check_factor("alpha", product.alpha, product.m);
  check_factor("beta", product.beta, product.m);
  check_factor("the bias", product.bias, product.m);
  check_factor("A's scale", product.scale_a, product.m);
  check_factor("B's scale", product.scale_b, product.n);
  check_factor("C's scale", product.scale_c, 1);
  check_factor("D's scale", product.scale_d, 1);
  check_factor("amax", {.data = product.amax}, 1);
}

void run_once(void* data) { run(*std::unique_ptr<Product>(static_cast<Product*>(data))); }
// A graph may be launched at any later time, so its copy of the arguments is never freed.
void run_in_graph(void* data) { run(*static_cast<Product*>(data)); }

}  // namespace

Factor scalar_at(const void* pointer, Type type, bool on_device) {
  return on_device ? Factor{1, type, pointer} : Factor{load(type, pointer)};
}

void note(const Product& product) {
  note(fmt::format("m={} n={} k={} batches={} a={} b={} result={}", product.m, product.n, product.k,
                   product.batches, name_of(product.a.type), name_of(product.b.type),
                   name_of(product.d.type)));
}

void submit(const Product& product, CUstream stream) {
  if (product.m == 0 || product.n == 0 || product.batches == 0) return;
  auto work = std::make_unique<Product>(product);
  if (work->alpha.is_zero()) work->k = 0;
  const bool captured = is_capturing(stream);
  if (captured && product.result_on_host) unsimulated("Capturing a result that the host waits for");
  check_memory(*work, captured);
  enqueue(stream, captured ? run_in_graph : run_once, work.get());
  std::ignore = work.release();
}

}  // namespace simgpu::blas
