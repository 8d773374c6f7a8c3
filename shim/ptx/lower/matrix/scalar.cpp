// Products without tensor cores. In four turns, one for each member of a quad, a lane fetches the
// rows and columns of its own results. Elements are widened before that, by the one lane that has
// them. The turns are a loop, which keeps the code short and ptxas from fetching too far ahead.
#include "ptx/lower/matrix/scalar.hpp"

#include <array>

#include "ptx/lower/matrix/loops.hpp"
#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {
namespace {

// A row of A or a column of B: the elements that this lane has, and where a lane finds those that
// it needs, as a register of this lane and the last two operands of a shuffle.
struct Line {
  Fragment values;
  std::string_view source;
  Fragment present;
};

constexpr std::string_view kOwnQuad = "#r_turn, 0x1c03";
constexpr std::string_view kOwnColumn[] = {"#r_left, 31", "#r_right, 31"};
constexpr std::string_view kBothQuads[] = {"#r_turn, 0x1807", "#r_right, 0x1807"};

void append(const Fragment& more, Fragment& to) { to.insert(to.end(), more.begin(), more.end()); }

// The factors in `packed`, as multiply_add takes them.
Fragment widened(const std::string& packed, std::string_view type, Emitter& out) {
  if (type == "f16") return unpack_f16({packed}, out);
  if (type != "bf16" && type != "tf32") return {packed};
  Fragment wide = {out.fresh('r')};
  // Tensor cores ignore the low bits of a tf32, and CUTLASS's rounding leaves litter in them.
  out.emit({"and.b32", {wide[0], packed, type == "tf32" ? "0xffffe000" : "0xffff0000"}});
  if (type == "tf32") return wide;
  wide.insert(wide.begin(), out.fresh('r'));
  out.emit({"shl.b32", {wide[0], packed, "16"}});
  return wide;
}

std::string fetch_word(const std::string& word, std::string_view source, Emitter& out) {
  std::string result = out.fresh('r');
  out.emit("shfl.sync.idx.b32 $result, $word, $source, -1;",
           {{"result", result}, {"word", word}, {"source", source}});
  return result;
}

std::string fetch(const std::string& value, std::string_view source, Emitter& out) {
  if (out.bits_of(value) != 64) return fetch_word(value, source, out);
  std::string whole = out.fresh('d');
  out.emit({"mov.b64", {"{#r_low,#r_high}", value}});
  const Fragment words = {fetch_word("#r_low", source, out), fetch_word("#r_high", source, out)};
  out.emit({"mov.b64", {whole, braced(words)}});
  return whole;
}

// A template that adds $a times $b to $sum.
std::string multiply_add(const Product& p) {
  if (p.a_type == "b1") {
    return fmt::format(
        "{}.b32 #r_bits, $a, $b;\npopc.b32 #r_bits, #r_bits;\nadd.s32 $sum, $sum, #r_bits;",
        p.operation);
  }
  const std::string opcode =
      p.d_type == "s32"     ? fmt::format("dp4a.{}32.{}32", p.a_type[0], p.b_type[0])
      : p.a_type == "f16x2" ? "fma.rn.f16x2"
      : p.d_type == "f64"   ? fmt::format("fma.{}.f64", p.operation.empty() ? "rn" : p.operation)
                            : "fma.rn.f32";
  return fmt::format("{}{} $sum, $a, $b, $sum;", p.present.empty() ? "" : "@#p_present ", opcode);
}

// Adds each row times each column to sum(row, column). `start` sets #r_first to the first lane that
// has the lane's columns, and `each_turn` sets #r_right.
template <typename Sum>
void add_lines(const Product& p, const std::vector<Line>& rows, const std::vector<Line>& columns,
               std::string_view start, std::string_view each_turn, Sum sum, Emitter& out) {
  const std::string add = multiply_add(p);
  out.emit(start);
  TurnLoop loop(4, out);
  out.emit("add.u32 #r_left, #r_first, #r_turn;");
  out.emit(each_turn);
  for (std::size_t k = 0; k < rows[0].values.size(); ++k) {
    Fragment a, present;
    for (const Line& row : rows) {
      a.push_back(fetch(row.values[k], row.source, out));
      if (!row.present.empty()) present.push_back(fetch(row.present[k], row.source, out));
    }
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::string b = fetch(columns[column].values[k], columns[column].source, out);
      for (std::size_t row = 0; row < rows.size(); ++row) {
        if (!present.empty()) out.emit({"setp.ne.b32", {"#p_present", present[row], "0"}});
        out.emit(add, {{"sum", sum(row, column)}, {"a", a[row]}, {"b", b}});
      }
    }
  }
  loop.close();
}

// Calls visit(first, end) for the steps of each loop. Widened elements of all steps would take too
// many registers, and those of f64 must come in order of k.
template <typename Visit>
void each_loop(const Product& p, Visit visit) {
  const int steps = one_of(p.a_type, "f16|bf16|f64") ? 1 : p.depth();
  for (int first = 0; first < p.depth(); first += steps) visit(first, first + steps);
}

// The elements of one half of a factor, in some of its steps.
Fragment line_of(const Factor& factor, int half, int halves, int first, int end,
                 std::string_view type, Emitter& out) {
  Fragment values;
  for (int step = first; step < end; ++step)
    append(widened(factor.word(step * halves + half, out), type, out), values);
  return values;
}

// For add_in_column_pairs: member t of quads 2i and 2i+1 gets its elements of columns 2i and 2i+1,
// of `first` and `second` in turn.
std::array<Fragment, 2> two_columns(const Factor& first, const Factor& second, int step,
                                    const Product& form, Emitter& out) {
  const bool one_load = first.rows && first.rows == second.rows;
  std::string words[2];
  if (one_load) {
    const std::string_view pair = "#r_pair", member = "#r_member";
    out.emit(R"(
      shr.u32 #r_pair, #r_lane, 3;
      and.b32 #r_member, #r_lane, 3;
      and.b32 #r_from, #r_lane, 4;
      mad.lo.s32 #r_from, #r_from, $distance, $first;
      mad.lo.u32 #r_from, $row, 2, #r_from;)",
             {{"distance", 2 * (second.matrices[step] - first.matrices[step])},
              {"first", 8 * first.matrices[step]},
              {"row", first.rows->transposed ? member : pair}});
    for (std::string& word : words) {
      word = from_lane(first.rows->address, "#r_from", out);
      out.emit(R"(
        mad.lo.u32 $word, $place, 4, $word;
        ld.shared.b32 $word, [$word+$offset];
        add.u32 #r_from, #r_from, 1;)",
               {{"word", word},
                {"offset", first.rows->offset},
                {"place", first.rows->transposed ? pair : member}});
    }
  } else {
    words[0] = first.word(step, out);
    words[1] = second.word(step, out);
    swap_between_lanes(words[0], words[1], 4, out);
  }
  std::array sides = {widened(words[0], form.b_type, out), widened(words[1], form.b_type, out)};
  if (one_load && first.rows->transposed) std::swap(sides[0][1], sides[1][0]);
  return sides;
}

}  // namespace

void add_lane_by_lane(const Product& form, const Factors& factors,
                      const std::vector<Fragment>& tiles, Emitter& out) {
  // A sparse product comes here with `present` only for the rare B that is not finite.
  if (form.present.empty()) out.note_slow(kSlowProduct);
  each_loop(form, [&](int first, int end) {
    std::vector<Line> rows, columns;
    for (const Factor& a : factors.a) {
      for (int half = 0; half < form.halves; ++half) {
        rows.push_back({line_of(a, half, form.halves, first, end, form.a_type, out), kOwnQuad});
        if (form.present.empty()) continue;
        rows.back().present = line_of({form.present}, half, 2, first, end, form.a_type, out);
      }
    }
    for (const Factor& b : factors.b) {
      const Fragment values = line_of(b, 0, 1, first, end, form.b_type, out);
      for (const std::string_view source : kOwnColumn) columns.push_back({values, source});
    }
    const auto sum = [&](std::size_t row, std::size_t column) {
      return tiles[row / form.halves * factors.b.size() + column / 2]
                  [row % form.halves * 2 + column % 2];
    };
    add_lines(form, rows, columns, "bfi.b32 #r_first, #r_lane, 0, 3, 2;",
              "add.u32 #r_right, #r_left, 4;", sum, out);
  });
}

void add_packed_halves(const Product& form, const Factors& factors,
                       const std::vector<Fragment>& tiles, Emitter& out) {
  Product packed = form;
  packed.a_type = packed.b_type = "f16x2";
  add_lane_by_lane(packed, factors, tiles, out);
}

// With one row of tiles, a lane has two rows and many columns, so each element of B serves only two
// sums. Here the even quads take the first tile of each two and the odd quads the second, for the
// rows of both quads: four rows, and half the columns.
void add_in_column_pairs(const Product& form, const Factors& factors,
                         const std::vector<Fragment>& tiles, Emitter& out) {
  out.note_slow(kSlowProduct);
  each_loop(form, [&](int first, int end) {
    std::vector<Line> rows, columns;
    for (const int half : {0, 1}) {
      const Fragment values = line_of(factors.a[0], half, 2, first, end, form.a_type, out);
      for (const std::string_view source : kBothQuads) rows.push_back({values, source});
    }
    for (std::size_t tile = 0; tile < factors.b.size(); tile += 2) {
      columns.resize(tile + 2, {.source = kOwnColumn[0]});
      for (int step = first; step < end; ++step) {
        const auto sides = two_columns(factors.b[tile], factors.b[tile + 1], step, form, out);
        for (const int side : {0, 1}) append(sides[side], columns[tile + side].values);
      }
    }
    const auto sum = [&](std::size_t row, std::size_t column) {
      return tiles[column / 2 * 2 + row % 2][row / 2 * 2 + column % 2];
    };
    add_lines(form, rows, columns,
              "and.b32 #r_first, #r_lane, 4;\nbfi.b32 #r_first, #r_lane, #r_first, 3, 2;",
              "add.u32 #r_right, #r_turn, 4;", sum, out);
  });
}

}  // namespace gpushim::ptx::matrix
