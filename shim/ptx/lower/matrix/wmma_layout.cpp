#include "ptx/lower/matrix/wmma_layout.hpp"

#include <algorithm>
#include <bit>

namespace gpushim::ptx::matrix {
namespace {

// As in mma, each quad has a line, and each of its members `run` elements of it.
std::vector<Layout::LaneBits> line_for_each_quad(int run) {
  return {{0, 2, {0, run}}, {2, 3, {1, 0}}};
}

// On Volta bits 2 and 3 of a lane's number choose one of the result's four 8 by 8 tiles. This many
// of them count down the rows, and the rest across.
int bits_down(const Grid& grid) {
  return std::countr_zero(static_cast<unsigned>(grid.shape.m / 8));
}

}  // namespace

Grid::Grid(const Instruction& in, int sm)
    : shape(shape_of(in)),
      quad_pairs(sm < 75 && shape.k == 16 && in.has("f16|f32") && !in.has("bf16")),
      transposed(shape.n > shape.m && !quad_pairs && (sm >= 80 || !in.has("s8|u8|s32"))),
      halves(std::min((transposed ? shape.n : shape.m) / 8, 2)),
      rows((transposed ? shape.n : shape.m) / (8 * halves)),
      columns((transposed ? shape.m : shape.n) / 8) {}

Layout accumulator_layout(const Grid& grid, int bits) {
  Layout layout{!grid.transposed, grid.shape.m, grid.shape.n, line_for_each_quad(2)};
  const auto add_pair = [&](int line, int position) {
    layout.registers.push_back({line, position});
    if (bits >= 32) layout.registers.push_back({line, position + 1});
  };
  if (!grid.quad_pairs) {
    for (int tile = 0; tile < grid.rows * grid.columns; ++tile) {
      for (int half = 0; half < grid.halves; ++half)
        add_pair(16 * (tile / grid.columns) + 8 * half, 8 * (tile % grid.columns));
    }
    return layout;
  }
  // A lane has a tile's row of f16, and two half rows of f32.
  const Offset by_lane = bits == 16 ? Offset{2, 0} : Offset{0, 2};
  const int down = bits_down(grid);
  layout.lanes = {{0, 1, {1, 0}},
                  {1, 1, by_lane},
                  {2, down, {8, 0}},
                  {2 + down, 2 - down, {0, 8}},
                  {4, 1, {4, 0}}};
  for (const int position : {0, 4}) {
    add_pair(0, position);
    add_pair(by_lane.position, position + by_lane.line);
  }
  return layout;
}

Layout factor_layout(const Grid& grid, bool is_a, int bits, bool by_rows) {
  const auto [m, n, k] = grid.shape;
  Layout layout{grid.quad_pairs ? by_rows : is_a, is_a ? m : k, is_a ? k : n};
  if (!grid.quad_pairs) {
    const int run = std::max(1, 32 / bits);
    const int halves = is_a != grid.transposed ? grid.halves : 1;
    layout.lanes = line_for_each_quad(run);
    for (int line = 0; line < (is_a ? m : n); line += 8 * halves) {
      for (int position = 0; position < k; position += 4 * run) {
        for (int half = 0; half < halves; ++half)
          layout.registers.push_back({line + 8 * half, position});
      }
    }
    return layout;
  }
  // Each tile has its own copy, in lines as memory has them: along k, or across it.
  const bool along_k = by_rows == is_a;
  const auto beside_k = [&](int step) { return along_k ? Offset{step, 0} : Offset{0, step}; };
  const int down = bits_down(grid);
  layout.lanes = {{0, 2, {1, 0}},
                  {is_a ? 2 : 2 + down, is_a ? down : 2 - down, beside_k(8)},
                  {4, 1, beside_k(4)}};
  for (int first = 0; first < k; first += 4) {
    for (const int pair : {0, 2})
      layout.registers.push_back(along_k ? Offset{0, first + pair} : Offset{first, pair});
  }
  return layout;
}

}  // namespace gpushim::ptx::matrix
