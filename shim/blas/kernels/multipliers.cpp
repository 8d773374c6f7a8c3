#include "blas/kernels/multipliers.hpp"

namespace gpushim::blas {
namespace {

// Each read of the warp is one wavefront of shared memory.
constexpr Seating kByThread{.row = {4, 8, 16, 0, 0},
                            .column = {0, 0, 0, 4, 8},
                            .a_line = {4, 8, 16, 0, 0},
                            .b_line = {0, 0, 0, 4, 8},
                            .cell = {},
                            .a_lines = 4,
                            .b_lines = 4,
                            .cells = 1};
// The manual's fragments from sm_75: four lanes share a line, and have two columns of sums each.
constexpr Seating kByQuad{.row = {0, 0, 4, 8, 16},
                          .column = {4, 8, 0, 0, 0},
                          .a_line = {0, 0, 4, 8, 16},
                          .b_line = {0, 0, 2, 4, 8},
                          .cell = {1, 2, 0, 0, 0},
                          .a_lines = 4,
                          .b_lines = 2,
                          .cells = 4};
// Volta's m8n8k4 is four products, which bits 2 and 3 tell apart.
constexpr Seating kByQuadPair{.row = {4, 0, 16, 0, 8},
                              .column = {0, 4, 0, 8, 0},
                              .a_line = {4, 2, 16, 0, 8},
                              .b_line = {1, 4, 0, 8, 2},
                              .cell = {},
                              .a_lines = 2,
                              .b_lines = 1,
                              .cells = 1};

// In the order of Multiplier.
constexpr auto kMultipliers = std::to_array<MultiplierRow>({
    {{50, "6.0"}, 1, 4, kByThread},
    {{61, "6.0"}, 4, 4, kByThread},
    {{70, "6.4"}, 4, 4, kByQuadPair},
    {{75, "6.5"}, 2, 8, kByQuad},
    {{75, "6.5"}, 4, 8, kByQuad},
    {{80, "7.0"}, 4, 8, kByQuad},
});

void multiply_fragments(Writer& out, std::string_view form, const Values& sums, const Values& a,
                        const Values& b) {
  out.emit(fmt::format("mma.sync.aligned.{}", form), braced(sums), braced(a), braced(b),
           braced(sums));
}

// A cell is two registers.
void add_by_quad_pairs(Writer& out, const std::vector<Values>& sums, const Values& a,
                       const Values& b) {
  for (std::size_t column = 0; column < b.size() / 2; ++column) {
    for (std::size_t row = 0; row < a.size() / 2; ++row) {
      Values fragment(8);
      for (int i = 0; i < 8; ++i)
        fragment[i] = sums[column * kRun + i % 2 + i / 4 * 2][row / 2 * kRun + row % 2 + (i & 2)];
      multiply_fragments(out, "m8n8k4.row.col.f32.f16.f16.f32", fragment,
                         {a[2 * row], a[2 * row + 1]}, {b[2 * column], b[2 * column + 1]});
    }
  }
}

void add_by_quads(Writer& out, const Kernel& kernel, const std::vector<Values>& sums,
                  const Values& a, const Values& b) {
  const std::size_t rows = kernel.multiplier == Multiplier::kByte8816 ? 1 : 2;
  const std::string form =
      kernel.multiplier == Multiplier::kHalf1688
          ? fmt::format("m16n8k8.row.col.f32.{0}.{0}.f32", kernel.a == Type::kBf16 ? "bf16" : "f16")
          : fmt::format("m{}n8k16.row.col.s32.s8.s8.s32", 8 * rows);
  for (std::size_t line = 0; line < b.size(); ++line) {
    const std::size_t column = line / 2 * kRun + line % 2;
    for (std::size_t first = 0; first < a.size(); first += rows) {
      Values fragment;
      Values lines;
      for (std::size_t row = first; row < first + rows; ++row) {
        fragment.insert(fragment.end(), {sums[column][row], sums[column + 2][row]});
        lines.push_back(a[row]);
      }
      multiply_fragments(out, form, fragment, lines, {b[line]});
    }
  }
}

}  // namespace

const MultiplierRow& row_of(Multiplier multiplier) {
  return kMultipliers[static_cast<int>(multiplier)];
}

void add_product(Writer& out, const Kernel& kernel, const Value& sum, const Value& a,
                 const Value& b) {
  if (kernel.multiplier == Multiplier::kDp4a) return out.emit("dp4a.s32.s32", sum, a, b, sum);
  if (kernel.sum != Type::kI32)
    return out.emit(Arithmetic(kernel.sum).multiply_add, sum, a, b, sum);
  // Before sm_70, a product of 16 bits is one instruction and one of 32 bits is three.
  out.emit("mad.wide.s16", sum, a, b, sum);
}

void add_products(Writer& out, const Kernel& kernel, const std::vector<Values>& sums,
                  const Values& a, const Values& b) {
  if (kernel.multiplier == Multiplier::kHalf884) return add_by_quad_pairs(out, sums, a, b);
  if (kernel.multiplier > Multiplier::kHalf884) return add_by_quads(out, kernel, sums, a, b);
  for (std::size_t column = 0; column < b.size(); ++column) {
    for (std::size_t row = 0; row < a.size(); ++row)
      add_product(out, kernel, sums[column][row], a[row], b[column]);
  }
}

}  // namespace gpushim::blas
