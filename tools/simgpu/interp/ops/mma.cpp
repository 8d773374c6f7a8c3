#include <cmath>

#include "base/text.hpp"
#include "interp/ops/fragments.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kShapes =
    "m8n8k4 m8n8k16 m8n8k32 m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 m16n8k128 "
    "m16n8k256";
constexpr std::string_view kAccumulators = "f16 f32 f64 s32";
constexpr std::string_view kMultiplicands =
    "f16 bf16 tf32 f64 e4m3 e5m2 e3m2 e2m3 e2m1 u8 s8 u4 s4 b1";

// Where the kept half of a sparse A belongs. Each four bits of metadata describe one chunk of a
// row.
struct Sparsity {
  unsigned operand;
  unsigned selector;
  bool ordered;

  static unsigned kept_per_chunk(const Type& type) {
    return type.width == 32 ? 1 : type.width == 4 ? 4 : 2;
  }
  // Of each quad, how many lanes hold metadata.
  static unsigned holders(const Fragment& a) { return a.columns / kept_per_chunk(a.type) / 4; }

  unsigned indices(const Team& team, const Fragment& a, unsigned row, unsigned chunk) const {
    const unsigned first = row % 8 * 4 + selector * holders(a);
    if (a.type.width >= 16)
      return field(team.in(operand, first + chunk / 4), row / 8 * 16 + chunk % 4 * 4, 4);
    return field(team.in(operand, first + chunk / 8 * 2 + row / 8), chunk % 8 * 4, 4);
  }

  Matrix expand(Warp& warp, const Team& team, const Fragment& a, std::vector<bool>& skipped) const {
    const Matrix kept = a.read(team);
    Matrix full(kept.size() * 2);
    skipped.assign(full.size(), true);
    const unsigned count = kept_per_chunk(a.type);
    for (unsigned start = 0; start < kept.size(); start += count) {
      const unsigned row = start / a.columns;
      const unsigned bits = indices(team, a, row, start % a.columns / count);
      const std::array index{bits % 4, bits / 4};
      const bool valid = count == 1 ? bits == 0b0100 || bits == 0b1110
                                    : index[0] < index[1] || (!ordered && index[0] > index[1]);
      if (!valid) {
        warp.fault(Fault::Kind::kIllegalInstruction, row % 8 * 4,
                   fmt::format("the sparsity metadata {} of row {} is not valid",
                               gpushim::hex(bits), row));
      }
      // An index counts in quarters of a chunk.
      for (unsigned i = 0; i < count; ++i) {
        const unsigned within = count == 4 ? index[i / 2] * 2 + i % 2 : index[i] * count / 2;
        full[start * 2 + within] = kept[start + i];
        skipped[start * 2 + within] = false;
      }
    }
    return full;
  }
};

// .block_scale: each row of A and column of B is cut into blocks, each with a factor of its own.
struct Scaling {
  unsigned operand;  // the factors, the first byte and the lane, for A and then for B
  unsigned blocks;
  bool powers_of_two;

  void apply(const Team& team, Matrix& matrix, unsigned k, bool is_a) const {
    const unsigned first = operand + (is_a ? 0 : 3);
    const unsigned byte = team.in(first + 1, 0) % 4;
    const unsigned holder = team.in(first + 2, 0) * (is_a ? 2 : 1) % 4;
    for (unsigned cell = 0; cell < matrix.size(); ++cell) {
      const unsigned row = cell / k;
      const u64 bits = field(team.in(first, row % 8 * 4 + holder + row / 8),
                             (byte + cell % k * blocks / k) * 8, 8);
      matrix[cell] *= powers_of_two ? decode_scale(bits) : decode(bits & kE4m3.nan(), kE4m3);
    }
  }
};

Scaling take_scaling(Decoder& d, std::vector<Operand>& operands, bool four_bits) {
  const unsigned blocks =
      1U << d.choose("scale_vec::1X scale_vec::2X scale_vec::4X").value_or(four_bits ? 1 : 0);
  const Scaling scaling{static_cast<unsigned>(operands.size()), blocks,
                        d.require("ue8m0 ue4m3") == 0};
  for (int matrix = 0; matrix < 2; ++matrix) {
    operands.push_back(d.source());
    for (const Operand& selector : d.sources(kB32, 2)) operands.push_back(selector);
  }
  return scaling;
}

Product take_product(Decoder& d, bool sparse, bool in_bytes) {
  const Shape shape = take_shape(d, kShapes);
  const bool a_by_rows = d.require("col row");
  const bool b_by_rows = d.require("col row");
  const Type result = d.type(kAccumulators);
  const std::array types{d.type(kMultiplicands), d.type(kMultiplicands)};
  const Type addend = d.type(kAccumulators);
  d.check(result.is_float() == types[0].is_float() && result.is_float() == types[1].is_float() &&
              (result.width == 64) == (types[0].width == 64),
          "the types do not fit each other");
  if (shape.k == 4 && types[0].format == &kF16) {
    d.check(shape.m == 8 && !sparse && types[0] == types[1],
            "there is no such shape for these types");
    return {shape, quad_pair_accumulator(result), quad_pair_multiplicand(types[0], 4, a_by_rows),
            quad_pair_multiplicand(types[1], 4, !b_by_rows), quad_pair_accumulator(addend)};
  }
  d.check(a_by_rows && !b_by_rows, "this shape is only .row.col");
  const auto multiplicand = [&](Type type, unsigned rows, unsigned columns) {
    const bool padded = in_bytes && type.width == 4;
    if (padded) type.width = 8;
    d.check(columns % (4 * Fragment{type}.per_register()) == 0,
            "there is no such shape for these types");
    Fragment fragment = multiplicand_fragment(type, rows, columns);
    fragment.padding = padded ? 2 : 0;
    return fragment;
  };
  return {shape, accumulator_fragment(result, shape),
          multiplicand(types[0], shape.m, sparse ? shape.k / 2 : shape.k),
          multiplicand(types[1], shape.n, shape.k), accumulator_fragment(addend, shape)};
}

void multiply_matrices(Decoder& d) {
  const std::optional<unsigned> ordered = d.choose("sp sp::ordered_metadata");
  const bool in_bytes = d.take("kind::f8f6f4 kind::mxf8f6f4");
  const bool four_bits = !in_bytes && d.take("kind::mxf4 kind::mxf4nvf4");
  Product product = take_product(d, ordered.has_value(), in_bytes);
  std::vector<Operand> operands = product.bind(d);
  std::optional<Sparsity> sparsity;
  if (ordered) {
    operands.push_back(d.source());
    sparsity = {static_cast<unsigned>(operands.size() - 1), static_cast<unsigned>(d.immediate()),
                *ordered == 1};
    const unsigned holders = Sparsity::holders(product.a);
    d.check(product.shape.m == 16 && holders > 0 && sparsity->selector < 4 / holders,
            "the sparsity selector does not fit the shape");
  }
  std::optional<Scaling> scaling;
  if (d.take("block_scale")) scaling = take_scaling(d, operands, four_bits);
  emit_for_whole_warp(d, operands, [=](Warp& warp, const Team& team) {
    std::vector<bool> skipped;
    Matrix left =
        sparsity ? sparsity->expand(warp, team, product.a, skipped) : product.a.read(team);
    Matrix right = product.b.read(team);
    if (scaling) {
      scaling->apply(team, left, product.shape.k, true);
      scaling->apply(team, right, product.shape.k, false);
    }
    product.multiply(team, left, right, skipped);
  });
}

constexpr Rule kMmaRules[] = {{"mma", multiply_matrices}};

}  // namespace

Rules mma_rules() { return kMmaRules; }

}  // namespace simgpu::interp
