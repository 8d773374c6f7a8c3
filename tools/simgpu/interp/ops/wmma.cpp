#include <algorithm>
#include <cstring>

#include "interp/grid.hpp"
#include "interp/ops/fragments.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

constexpr std::string_view kWmmaShapes =
    "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128";
constexpr std::string_view kWmmaAccumulators = "f16 f32 f64 s32";
constexpr std::string_view kWmmaMultiplicands = "f16 bf16 tf32 f64 u8 s8 u4 s4 b1";

// An f16 multiplicand always has eight registers, so its elements may come round again.
Fragment multiplicand(const Decoder& d, const Type& type, unsigned rows, unsigned k) {
  constexpr unsigned kHalves = 16;
  d.check(k % (4 * Fragment{type}.per_register()) == 0, "there is no such shape for this type");
  Fragment once = multiplicand_fragment(type, rows, k);
  if (type.format != &kF16) return once;
  Fragment repeated{type, rows, k, kHalves};
  for (unsigned i = 0; i < kWarpSize * kHalves; ++i) {
    repeated.cells.push_back(once.cells[i / kHalves * once.elements + i % kHalves % once.elements]);
  }
  return repeated;
}

// Which lane holds what is opaque, and on real GPUs changes at sm_75. It changes here too, so that
// code which takes wmma's layout for mma's does not pass on sm_70.
Team as_laid_out(const Warp& warp, Team team) {
  team.lane_swizzle = warp.grid.image.sm() < 75 ? 0b10101 : 0;
  return team;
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
  Fragment fragment = matrix == 2 ? accumulator_fragment(type, shape)
                                  : multiplicand(d, type, matrix == 0 ? shape.m : shape.n, shape.k);
  std::vector<Operand> operands;
  if (!stores) fragment.bind(d, operands, true);
  const Address address = d.address(space);
  if (stores) fragment.bind(d, operands, false);
  const unsigned length = by_rows ? fragment.columns : fragment.rows;
  const unsigned base = operands.size();
  operands.push_back(address.base);
  operands.push_back(d.operands_left() > 0 ? d.source() : d.constant(length));
  emit_for_whole_warp(d, operands, [=](Warp& warp, const Team& lanes) {
    const Team team = as_laid_out(warp, lanes);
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
  // The loads have already applied the layouts.
  d.require("row col");
  d.require("row col");
  const Type result = d.type(kWmmaAccumulators);
  // Halves go unnamed.
  const bool named = d.has("bf16 tf32 f64 u8 s8 u4 s4 b1");
  const Type a = named ? d.type(kWmmaMultiplicands) : *find_type("f16");
  const Type b = named ? d.type(kWmmaMultiplicands) : a;
  d.check(result.is_float() == a.is_float() && result.is_float() == b.is_float(),
          "the types do not fit each other");
  Product product{shape, accumulator_fragment(result, shape), multiplicand(d, a, shape.m, shape.k),
                  multiplicand(d, b, shape.n, shape.k),
                  accumulator_fragment(d.type(kWmmaAccumulators), shape)};
  const std::vector<Operand> operands = product.bind(d);
  emit_for_whole_warp(d, operands, [=](Warp& warp, const Team& lanes) {
    const Team team = as_laid_out(warp, lanes);
    product.multiply(team, product.a.read(team), product.b.read(team));
  });
}

constexpr Rule kWmmaRules[] = {{"wmma", transfer_fragment}, {"wmma", multiply_fragments, "mma"}};

}  // namespace

Rules wmma_rules() { return kWmmaRules; }

}  // namespace simgpu::interp
