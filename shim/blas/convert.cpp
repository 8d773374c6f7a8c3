#include "blas/convert.hpp"

#include <algorithm>
#include <climits>

#include "api/functions.hpp"
#include "base/text.hpp"
#include "blas/gpu.hpp"
#include "blas/library.hpp"

namespace gpushim::blas {
namespace {

// What every tensor-core kernel accepts, for addresses and for the length of a column.
constexpr std::int64_t kAlignment = 16;
constexpr std::int64_t kBufferAlignment = 256;
// These keep a panel within one launch, and its size in bytes within 63 bits.
constexpr std::int64_t kLongestSide = 1 << 20;
constexpr std::int64_t kMostBatches = 1 << 15;
constexpr int kAllocationAttempts = 4;
constexpr std::int64_t kScalarSize = 16;  // cuBLAS wants a scalar on the device aligned to this

std::int64_t round_up(std::int64_t value, std::int64_t to) { return divide_up(value, to) * to; }

// How the operands are given to the library.
struct Form {
  Type a, b;
  bool copy_a = true;
  bool copy_b = true;
  bool finish = true;  // otherwise the library writes d itself
  bool device_scalars = false;

  // m and k are padded to this. An empty k gets zeros, so the sums are always written.
  std::int64_t padded(std::int64_t size) const {
    return round_up(std::max<std::int64_t>(size, 1), kAlignment / size_of(a));
  }
};

// Each of these holds every value of the original type.
std::optional<Form> types_for(const Gemm& gemm, Step step) {
  const Type wide = gemm.sum == Type::kI32 ? Type::kI8 : gemm.sum;
  if (step == Step::kConvertWide) return Form{wide, wide};
  if (step == Step::kConvertNarrow && gemm.a.type != wide) return Form{gemm.a.type, gemm.b.type};
  if (step == Step::kConvertToHalf && is_fp8(gemm.a.type)) return Form{Type::kF16, Type::kF16};
  return std::nullopt;
}

bool usable_in_place(const Matrix& matrix, Type type, std::int64_t rows, std::int64_t batches) {
  const bool aligned =
      matrix.address % kAlignment == 0 && matrix.column_step % kAlignment == 0 &&
      (batches == 1 || (matrix.batch_step >= 0 && matrix.batch_step % kAlignment == 0));
  return aligned && matrix.type == type && matrix.indirect == 0 &&
         matrix.row_step == size_of(type) && matrix.ld() >= rows && matrix.ld() <= INT_MAX;
}

void spare_copies(Form& form, const Gemm& gemm) {
  const bool whole_m = form.padded(gemm.m) == gemm.m;
  const bool whole_k = form.padded(gemm.k) == gemm.k;
  form.copy_a =
      !(whole_m && whole_k && usable_in_place(gemm.a.transposed(), form.a, gemm.k, gemm.batches));
  form.copy_b = !(whole_k && usable_in_place(gemm.b, form.b, gemm.k, gemm.batches));
  form.finish = !(whole_m && gemm.is_bare_product() &&
                  usable_in_place(gemm.d, gemm.sum, gemm.m, gemm.batches));
}

// A panel's size, and where its buffers lie in the scratch memory.
struct Panel {
  Gemm::Block block;
  std::int64_t depth;
  std::int64_t b_start = 0;
  std::int64_t sums_start = 0;
  std::int64_t scalars_start = 0;
  std::int64_t size = 0;

  void lay_out(const Form& form, Type sum) {
    const auto bytes = [&](bool used, std::int64_t rows, std::int64_t columns, Type type) {
      return used ? round_up(rows * columns * block.batches * size_of(type), kBufferAlignment) : 0;
    };
    const std::int64_t rows = form.padded(block.rows);
    b_start = bytes(form.copy_a, form.padded(depth), rows, form.a);
    sums_start = b_start + bytes(form.copy_b, form.padded(depth), block.columns, form.b);
    scalars_start = sums_start + bytes(form.finish, rows, block.columns, sum);
    size = scalars_start + (form.device_scalars ? 2 * kScalarSize : 0);
  }
};

// Halves the batch, and then the longest side, until the buffers fit.
Panel panel_within(std::int64_t budget, const Gemm& gemm, const Form& form) {
  Panel panel{{std::min(gemm.m, kLongestSide), std::min(gemm.n, kLongestSide),
               std::min(gemm.batches, kMostBatches)},
              std::clamp<std::int64_t>(gemm.k, 1, kLongestSide)};
  for (panel.lay_out(form, gemm.sum); panel.size > budget; panel.lay_out(form, gemm.sum)) {
    std::int64_t& longest = *std::max(
        {&panel.block.columns, &panel.block.rows, &panel.depth},
        [](const std::int64_t* left, const std::int64_t* right) { return *left < *right; });
    if (panel.block.batches > 1) {
      panel.block.batches = divide_up(panel.block.batches, 2);
    } else if (longest > kAlignment) {
      longest = round_up(divide_up(longest, 2), kAlignment);
    } else {
      break;
    }
  }
  return panel;
}

class Conversion {
 public:
  Conversion(const Request& request, const Form& form, const Panel& panel, std::uint64_t scratch)
      : request_(request),
        form_(form),
        panel_(panel),
        scratch_(scratch),
        one_(constant(1, request.gemm.sum)),
        zero_(constant(0, request.gemm.sum)) {}

  Outcome run() {
    if (form_.device_scalars) upload_scalars();
    if (!error_ &&
        each_part(request_.gemm, panel_.block, [&](const Gemm& part) { return serve(part); }))
      return {Outcome::Kind::kDone};
    return {wrote_ ? Outcome::Kind::kBroken : Outcome::Kind::kDeclined, error_->message};
  }

 private:
  // For a handle in device pointer mode. Other threads may be using it, so that mode stays.
  void upload_scalars() {
    one_.address = scratch_ + panel_.scalars_start;
    zero_.address = one_.address + kScalarSize;
    const int top = size_of(one_.type) - 4;  // the rest of a 1.0 in f64 is zeros
    error_ = fill(one_.address, 0, 2 * kScalarSize / 4, request_.stream);
    if (!error_) error_ = fill(one_.address + top, one_.constant >> 8 * top, 1, request_.stream);
  }

  bool serve(Gemm part) {
    Gemm product{.m = form_.padded(part.m), .n = part.n, .batches = part.batches, .sum = part.sum};
    product.d = form_.finish ? buffer(panel_.sums_start, part.sum, product.m, part.n) : part.d;
    for (std::int64_t k = 0; k == 0 || k < part.k; k += panel_.depth) {
      const std::int64_t depth = std::min(panel_.depth, part.k - k);
      product.k = form_.padded(depth);
      product.a = part.a.from(0, k, 0);
      product.b = part.b.from(k, 0, 0);
      if (form_.copy_a) {
        const Matrix to = buffer(0, form_.a, product.k, product.m);
        copy({product.a.transposed(), to, depth, part.m, product.k, product.m}, part.batches);
        product.a = to.transposed();
      }
      if (form_.copy_b) {
        const Matrix to = buffer(panel_.b_start, form_.b, product.k, part.n);
        copy({product.b, to, depth, part.n, product.k, part.n}, part.batches);
        product.b = to;
      }
      product.alpha = one_;
      product.beta = k > 0 ? one_ : zero_;
      if (!error_) multiply(product);
      if (error_) return false;
    }
    // Without `finish`, C is not an input, so another step can still start again.
    if (!form_.finish) return true;
    part.a = product.d;
    const Job job{part};
    error_ = launch(finish_kernel(job), &job, job.extent(), request_.stream);
    wrote_ = wrote_ || !error_;
    return !error_;
  }

  Matrix buffer(std::int64_t start, Type type, std::int64_t rows, std::int64_t columns) const {
    return dense(scratch_ + start, type, rows, rows * columns);
  }

  void copy(const Copy& job, std::int64_t batches) {
    if (error_) return;
    error_ = launch(copy_kernel(job.from.type, job.to.type), &job,
                    {job.padded_rows, job.padded_columns, batches}, request_.stream);
  }

  void multiply(const Gemm& product) {
    if (const int status = request_.product(product); status != 0) {
      error_ = make_error("multiplying {} copies failed with {}", name_of(form_.a),
                          api::status_name(api::Library::kCublas, status));
    }
  }

  const Request& request_;
  Form form_;
  Panel panel_;
  std::uint64_t scratch_;
  Matrix one_, zero_;
  std::optional<Error> error_;
  bool wrote_ = false;
};

}  // namespace

Outcome convert(const Request& request, Step step, bool copy_all) {
  const Gemm& gemm = request.gemm;
  auto form = types_for(gemm, step);
  if (!form) return {Outcome::Kind::kNotApplicable};
  if (gemm.empty()) return {Outcome::Kind::kDone};
  if (!has_memory_pools())
    return {Outcome::Kind::kDeclined, "this GPU and driver have no stream-ordered memory"};
  if (!copy_all) spare_copies(*form, gemm);
  form->device_scalars = request.device_scalars;

  std::int64_t budget = kMostScratch;
  for (int attempt = 1;; ++attempt) {
    const Panel panel = panel_within(budget, gemm, *form);
    const Scratch scratch(panel.size, request.stream);
    if (scratch.status() == 0) return Conversion(request, *form, panel, scratch.address()).run();
    if (scratch.status() != CUDA_ERROR_OUT_OF_MEMORY || attempt == kAllocationAttempts) {
      return {
          Outcome::Kind::kDeclined,
          driver_error(fmt::format("allocating {} bytes", panel.size), scratch.status()).message};
    }
    budget = panel.size / 4;
  }
}

}  // namespace gpushim::blas
