// A grid of 16-row f16 products on the tensor cores of sm_70.
//
// The four products of an m8n8k4 make two neighbouring tiles, for a quarter of k. If bits 0, 3 and
// 4 of a lane's number stand for g, and bits 1 and 2 for t, its eight sums are those that lane 4g+t
// has of the two tiles. So the sums only change lanes, once before a chain of products and once
// after it. Factors come straight from shared memory where an ldmatrix would have fetched them.
#include "ptx/lower/matrix/volta.hpp"

#include <algorithm>

#include "ptx/lower/matrix/loops.hpp"

namespace gpushim::ptx::matrix {
namespace {

// What a lane supplies of A, or of two tiles of B: four k of one line of one of two parts.
struct Operand {
  bool is_a = false;
  const Factor* first = nullptr;
  const Factor* second = nullptr;  // for A, the same one
  std::vector<Fragment> words;     // for each step, after `prepare`

  // The place in its factor of one part's register.
  int index(int part, int step) const { return is_a ? 2 * step + part : step; }
  const Factor& factor(int part) const { return part == 0 ? *first : *second; }
  int matrix(int part, int step) const { return factor(part).matrices[index(part, step)]; }
  bool in_memory() const { return first->rows.has_value(); }
  const Rows& rows() const { return first->rows.value(); }
  std::string_view name() const { return is_a ? "a" : "b"; }
};

// Each lane gets four consecutive k of one part, in place of two of each.
void prepare(Operand& operand, int depth, Emitter& out) {
  for (int step = 0; step < depth && !operand.in_memory(); ++step) {
    Fragment& words = operand.words.emplace_back();
    for (const int part : {0, 1})
      words.push_back(operand.factor(part).registers[operand.index(part, step)]);
    swap_between_lanes(words[0], words[1], 1, out);
  }
}

Fragment from_registers(const Operand& operand, int depth, Emitter& out) {
  out.emit(R"(
    mad.lo.u32 #r_from, #r_line_$x, 4, #r_part_$x;
    mad.lo.u32 #r_from, #r_later, 2, #r_from;)",
           {{"x", operand.name()}});
  Fragment words;
  for (const int i : {0, 1}) {
    out.emit({"mov.b32", {"#r_word", operand.words[0][i]}});
    for (int step = 1; step < depth; ++step) {
      out.emit("selp.b32 #r_word, $word, #r_word, #p_step$step;",
               {{"word", operand.words[step][i]}, {"step", step}});
    }
    words.push_back(from_lane("#r_word", "#r_from", out));
  }
  return words;
}

// Sets #r_at to the address of `row` in the turn's matrix of a part: `low`, or `high` in the lanes
// that supply the second part.
void locate_row(const Operand& operand, int low, int high, std::string_view row, int depth,
                Emitter& out) {
  for (int step = 0; step < depth; ++step) {
    out.emit(step == 0 ? "mad.lo.s32 #r_from, #r_part_$x, $distance, $first;" : R"(
      mad.lo.s32 #r_other, #r_part_$x, $distance, $first;
      selp.b32 #r_from, #r_other, #r_from, #p_step$step;)",
             {{"step", step},
              {"x", operand.name()},
              {"distance", 8 * (operand.matrix(high, step) - operand.matrix(low, step))},
              {"first", 8 * operand.matrix(low, step)}});
  }
  out.emit("add.u32 #r_from, #r_from, $row;\nshfl.sync.idx.b32 #r_at, $rows, #r_from, 31, -1;",
           {{"row", row}, {"rows", operand.rows().address}});
}

// Where the matrices are transposed, the lane supplies one k of four lines instead.
Fragment from_memory(const Operand& operand, int depth, Emitter& out) {
  Fragment words = {out.fresh('r'), out.fresh('r')};
  if (operand.is_a && operand.rows().transposed) {
    for (const int part : {0, 1}) {
      locate_row(operand, part, part, "#r_k", depth, out);
      out.emit(R"(
        shr.u32 #r_bytes, #r_lane, 3;
        mad.lo.u32 #r_at, #r_bytes, 4, #r_at;
        ld.shared.b32 $word, [#r_at+$offset];)",
               {{"word", words[part]}, {"offset", operand.rows().offset}});
    }
    return words;
  }
  const bool transposed = operand.rows().transposed;
  locate_row(operand, 0, 1, transposed ? "#r_k" : fmt::format("#r_line_{}", operand.name()), depth,
             out);
  out.emit("mad.lo.u32 #r_at, $half, 8, #r_at;\nld.shared.v2.b32 $words, [#r_at+$offset];",
           {{"half", transposed ? "#r_side" : "#r_later"},
            {"words", braced(words)},
            {"offset", operand.rows().offset}});
  return words;
}

}  // namespace

std::string volta_lane(bool entering, Emitter& out) {
  std::string lane = out.fresh('r');
  out.emit(R"(
    and.b32 $lane, #r_lane, 7;
    mul.lo.u32 $lane, $lane, 9;
    bfe.u32 $lane, $lane, $turned, 3;
    and.b32 #r_high, #r_lane, 24;
    or.b32 $lane, $lane, #r_high;)",
           {{"lane", lane}, {"turned", entering ? 1 : 2}});
  return lane;
}

void choose_sources_on_volta(Factors& factors) {
  for (std::size_t i = 0; i + 1 < factors.b.size(); i += 2) {
    if (factors.b[i].rows == factors.b[i + 1].rows) continue;
    factors.b[i].rows.reset();
    factors.b[i + 1].rows.reset();
  }
}

void add_on_volta(const Product& form, const Factors& factors, const std::vector<Fragment>& tiles,
                  Emitter& out) {
  const int depth = form.depth();
  const std::size_t columns = factors.b.size();
  std::vector<Operand> operands;
  operands.reserve(factors.a.size() + columns);
  for (const Factor& a : factors.a) operands.push_back({true, &a, &a});
  // A tile with no neighbour is computed twice.
  for (std::size_t i = 0; i < columns; i += 2)
    operands.push_back({false, &factors.b[i], &factors.b[std::min(i + 1, columns - 1)]});
  for (Operand& operand : operands) prepare(operand, depth, out);
  std::vector<Fragment> spares;
  for (std::size_t row = 0; columns % 2 != 0 && row < factors.a.size(); ++row)
    spares.push_back(copied(Fragment(4, "0"), 32, out));

  out.emit(R"(
    bfe.u32 #r_part_a, #r_lane, 1, 1;
    shr.u32 #r_line_a, #r_lane, 2;
    bfi.b32 #r_line_a, #r_lane, #r_line_a, 0, 1;
    shr.u32 #r_part_b, #r_lane, 4;
    and.b32 #r_line_b, #r_lane, 7;
    bfe.u32 #r_side, #r_lane, 2, 1;)");
  TurnLoop loop(2 * depth, out);
  out.emit(R"(
    and.b32 #r_later, #r_turn, 1;
    and.b32 #r_k, #r_lane, 3;
    mad.lo.u32 #r_k, #r_later, 4, #r_k;)");
  for (int step = 1; step < depth; ++step)
    out.emit("setp.ge.u32 #p_step$step, #r_turn, $turn;", {{"step", step}, {"turn", 2 * step}});
  std::vector<Fragment> words;
  words.reserve(operands.size());
  for (const Operand& operand : operands)
    words.push_back((operand.in_memory() ? from_memory : from_registers)(operand, depth, out));
  const auto is_transposed = [&](std::size_t i) {
    return operands[i].in_memory() && operands[i].rows().transposed;
  };
  for (std::size_t column = 0; column < columns; column += 2) {
    const std::size_t b = factors.a.size() + column / 2;
    for (std::size_t a = 0; a < factors.a.size(); ++a) {
      Fragment sums = tiles[a * columns + column];
      const Fragment& second = column + 1 < columns ? tiles[a * columns + column + 1] : spares[a];
      sums.insert(sums.end(), second.begin(), second.end());
      out.emit({fmt::format("mma.sync.aligned.m8n8k4.{}.{}.f32.f16.f16.f32",
                            is_transposed(a) ? "col" : "row", is_transposed(b) ? "row" : "col"),
                {braced(sums), braced(words[a]), braced(words[b]), braced(sums)}});
    }
  }
  loop.close();
}

}  // namespace gpushim::ptx::matrix
