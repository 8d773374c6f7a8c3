// The manual leaves wmma's layouts open. These are the ones that ptxas 12.9 gives each GPU.
#include <algorithm>
#include <cstring>

#include "interp/ops/fragments.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kWmmaShapes =
    "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128";
constexpr std::string_view kWmmaAccumulators = "f16 f32 f64 s32";
constexpr std::string_view kWmmaMultiplicands = "f16 bf16 tf32 f64 u8 s8 u4 s4 b1";

// Volta's floating-point wmma is a chain of its m8n8k4.
bool in_quad_pairs(const Decoder& d, const Type& type) { return d.sm() < 75 && type.is_float(); }

// From the four stacked products to the whole matrix, whose 8 by 8 tiles they take down and then
// across. `matrix` is 0 for A, 1 for B and 2 for an accumulator.
Fragment unstacked(Fragment fragment, const Shape& shape, unsigned matrix) {
  const unsigned width = fragment.columns;
  fragment.rows = matrix == 1 ? shape.n : shape.m;
  if (matrix == 2) fragment.columns = shape.n;
  for (unsigned& cell : fragment.cells) {
    const unsigned tile = cell / width / 8;
    const unsigned top = tile % (shape.m / 8) * 8;
    const unsigned left = tile / (shape.m / 8) * 8;
    cell = ((matrix == 1 ? left : top) + cell / width % 8) * fragment.columns +
           (matrix == 2 ? left : 0) + cell % width;
  }
  return fragment;
}

// `along_k` says whether memory held it so.
Fragment wmma_multiplicand(const Decoder& d, const Type& type, const Shape& shape, bool is_a,
                           bool along_k) {
  constexpr unsigned kHalves = 16;
  d.check(shape.k % (4 * Fragment{type}.per_register()) == 0,
          "there is no such shape for this type");
  if (in_quad_pairs(d, type)) {
    d.check(type.format == &kF16 && shape.k == kHalves, "Volta has no such shape and type");
    return quad_pair_multiplicand(type, shape.k, along_k);
  }
  // The longer side is the A of mma, 16 rows at a time.
  const unsigned rows = is_a ? shape.m : shape.n;
  Fragment once = multiplicand_fragment(type, rows, shape.k, is_a || rows > shape.m ? 16 : 8);
  if (type.format != &kF16) return once;
  // An f16 multiplicand always has eight registers, so its elements may come round again.
  Fragment repeated{type, rows, shape.k, kHalves};
  for (unsigned i = 0; i < kWarpSize * kHalves; ++i) {
    repeated.cells.push_back(once.cells[i / kHalves * once.elements + i % kHalves % once.elements]);
  }
  return repeated;
}

Fragment wmma_accumulator(const Decoder& d, const Type& type, const Shape& shape) {
  if (in_quad_pairs(d, type)) {
    d.check(type.width < 64 && shape.k == 16, "Volta has no such shape and type");
    return quad_pair_accumulator(type);
  }
  // Where the GPU's own product has 16 rows, 8 by 32 is computed transposed.
  if (shape.n <= shape.m || (!type.is_float() && d.sm() < 80))
    return accumulator_fragment(type, shape);
  Fragment fragment = accumulator_fragment(type, {shape.n, shape.m});
  std::swap(fragment.rows, fragment.columns);
  for (unsigned& cell : fragment.cells) cell = cell % shape.m * shape.n + cell / shape.m;
  return fragment;
}

// wmma.load and wmma.store.
void transfer_fragment(Decoder& d) {
  const bool stores = d.require("load store");
  const unsigned matrix = stores ? 2 + d.require("d") : d.require("a b c");
  const Shape shape = take_shape(d, kWmmaShapes);
  // B's fragment is its transpose.
  const bool by_rows = (d.require("col row") == 1) != (matrix == 1);
  const Space space = d.space("global shared shared::cta");
  const Type type = d.type(matrix == 2 ? kWmmaAccumulators : kWmmaMultiplicands);
  Fragment fragment = matrix == 2 ? wmma_accumulator(d, type, shape)
                                  : wmma_multiplicand(d, type, shape, matrix == 0, by_rows);
  if (in_quad_pairs(d, type)) fragment = unstacked(fragment, shape, matrix);
  std::vector<Operand> operands;
  if (!stores) fragment.bind(d, operands, true);
  const Address address = d.address(space);
  if (stores) fragment.bind(d, operands, false);
  const unsigned length = by_rows ? fragment.columns : fragment.rows;
  const unsigned base = operands.size();
  operands.push_back(address.base);
  operands.push_back(d.operands_left() > 0 ? d.source() : d.constant(length));
  emit_for_whole_warp(d, operands, [=](Warp& warp, const Team& team) {
    const u64 line_bytes = length * type.width / 8;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const u64 start = address.at(team.in(base, lane));
      const u64 stride = static_cast<u32>(team.in(base + 1, lane));
      for (unsigned i = 0; i < fragment.elements; ++i) {
        const unsigned cell = fragment.cells[lane * fragment.elements + i];
        const u64 line = by_rows ? cell / fragment.columns : cell % fragment.columns;
        const u64 bit = (by_rows ? cell % fragment.columns : cell / fragment.columns) * type.width;
        std::byte* bytes =
            bit / 8 + warp.access(address.space, start + line * stride * type.width / 8, line_bytes,
                                  stores ? Access::kWrite : Access::kRead, lane,
                                  std::min<u64>(line_bytes, 16));
        u64 bits = stores ? fragment.get(team, lane, i) : 0;
        if (stores) {
          std::memcpy(bytes, &bits, type.bytes());
        } else {
          std::memcpy(&bits, bytes, type.bytes());
          fragment.set(team, lane, i, bits >> bit % 8);
        }
      }
    }
    if (stores) warp.note_change();
  });
}

void multiply_fragments(Decoder& d) {
  d.require("mma");
  const Shape shape = take_shape(d, kWmmaShapes);
  const bool a_by_rows = d.require("col row");
  const bool b_by_rows = d.require("col row");
  const Type result = d.type(kWmmaAccumulators);
  // Halves go unnamed.
  const bool named = d.has("bf16 tf32 f64 u8 s8 u4 s4 b1");
  const Type a = named ? d.type(kWmmaMultiplicands) : *find_type("f16");
  const Type b = named ? d.type(kWmmaMultiplicands) : a;
  d.check(result.is_float() == a.is_float() && result.is_float() == b.is_float(),
          "the types do not fit each other");
  Product product{in_quad_pairs(d, a) ? Shape{8, 8, shape.k} : shape,
                  wmma_accumulator(d, result, shape),
                  wmma_multiplicand(d, a, shape, true, a_by_rows),
                  wmma_multiplicand(d, b, shape, false, !b_by_rows),
                  wmma_accumulator(d, d.type(kWmmaAccumulators), shape)};
  const std::vector<Operand> operands = product.bind(d);
  emit_for_whole_warp(d, operands, [=](Warp&, const Team& team) {
    product.multiply(team, product.a.read(team), product.b.read(team));
  });
}

constexpr Rule kWmmaRules[] = {{"wmma", transfer_fragment}, {"wmma", multiply_fragments, "mma"}};

}  // namespace

Rules wmma_rules() { return kWmmaRules; }

}  // namespace simgpu::interp
