// Chooses how an mma is computed: by the GPU's smaller shapes, by Volta's, or lane by lane.
#include <algorithm>
#include <optional>

#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/lower/matrix/sums.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::matrix {
namespace {

// An mma to build others from, best first.
struct Tile {
  std::string_view types;
  int halves, depth;
  Needs needs;
};

constexpr Tile kTiles[] = {
    {"f16|bf16|tf32", 2, 2, {80, {7, 0}}},
    {"f16", 2, 1, {75, {6, 5}}},
    {"s8|u8|s4|u4", 1, 1, {75, {6, 5}}},
    {"f64", 1, 1, {80, {7, 0}}},
    {"b1", 1, 1, {75, {7, 0}}},
};
constexpr Needs kBitwiseAnd = {80, {7, 1}};
constexpr std::string_view kFp8 = "e4m3|e5m2";
constexpr std::string_view kSparse = "sp|sp::*";
// Modifiers of our own, on a sparse floating-point product whose B has been tested.
constexpr std::string_view kFinite = "finite";
constexpr std::string_view kNotFinite = "not_finite";
// In every floating-point type its elements are finite and not zero.
constexpr std::string_view kPresent = "0x3c3c3c3c";

// How much of k one register of a quad covers.
int k_per_step(std::string_view type) { return 4 * std::max(1, 32 / element_bits(type)); }

bool types_agree(const Product& p) {
  constexpr std::pair<std::string_view, std::string_view> kAccumulators[] = {
      {"f16", "f16|f32"}, {kFp8, "f16|f32"}, {"bf16", "f32"},  {"tf32", "f32"},
      {"f64", "f64"},     {"s8|u8", "s32"},  {"s4|u4", "s32"}, {"b1", "s32"}};
  return std::ranges::any_of(kAccumulators, [&](const auto& row) {
    return one_of(p.a_type, row.first) && one_of(p.b_type, row.first) &&
           one_of(p.c_type, row.second) && one_of(p.d_type, row.second);
  });
}

std::optional<Product> read_product(const Instruction& in, Emitter& out) {
  const std::vector<std::string_view> types = in.types();
  const Shape shape = shape_of(in);
  if (types.size() != 4 || shape.m > 16 || shape.n != 8) return std::nullopt;
  Product p{types[0],
            types[1],
            types[2],
            types[3],
            in.find("rn|rz|rm|rp|and|xor"),
            in.has("satfinite") && types[0] == "s32",
            shape.m / 8};
  if (!types_agree(p) || (p.a_type == "b1" && p.operation.empty())) return std::nullopt;
  const int stored = in.has(kSparse) ? 2 : 1;  // steps of B for each one of A
  const int depth = shape.k / k_per_step(p.a_type);
  if (depth == 0 || depth > 4 || depth % stored != 0 || depth * k_per_step(p.a_type) != shape.k ||
      (p.halves == 1 && (p.d_type != "s32" && p.d_type != "f64"))) {
    return std::nullopt;
  }
  // Not always the emitter's instruction, which may be a wmma.
  const auto operand = [&](std::size_t i) {
    return i < in.operands.size() ? in.operands[i] : out.operand(i);
  };
  p.d = out.elements(operand(0), p.halves * (p.d_type == "f16" ? 1 : 2));
  p.a = out.elements(operand(1), p.halves * depth / stored);
  p.b = out.elements(operand(2), depth);
  p.c = out.elements(operand(3), p.halves * (p.c_type == "f16" ? 1 : 2));
  return p;
}

const Tile* best_tile(const Product& p, const Dialect& dialect) {
  if (p.operation == "and" && !dialect.has(kBitwiseAnd)) return nullptr;
  const bool is_fp8 = one_of(p.a_type, kFp8);
  const auto* tile = std::ranges::find_if(kTiles, [&](const Tile& t) {
    return one_of(is_fp8 ? "f16" : p.a_type, t.types) && dialect.has(t.needs) &&
           (is_fp8 || p.depth() % t.depth == 0);
  });
  return tile == std::end(kTiles) ? nullptr : tile;
}

// Each register becomes two, of a type that holds every value of `type`, which is returned.
std::string_view widen(Fragment& fragment, std::string_view type, int halves, Emitter& out) {
  Fragment wide(2 * fragment.size());
  for (int i = 0; i < std::ssize(fragment); ++i) {
    const int first = 2 * i - i % halves;
    const std::string low = wide[first] = out.fresh('r');
    const std::string high = wide[first + halves] = out.fresh('r');
    const std::initializer_list<Binding> names = {
        {"packed", fragment[i]}, {"low", low}, {"high", high}, {"type", type}};
    if (one_of(type, kFp8)) {
      out.emit(R"(
        mov.b32 {#h_low,#h_high}, $packed;
        cvt.rn.f16x2.${type}x2 $low, #h_low;
        cvt.rn.f16x2.${type}x2 $high, #h_high;)",
               names);
      continue;
    }
    out.emit(R"(
      and.b32 $low, $packed, 0x0f0f0f0f;
      shr.u32 $high, $packed, 4;
      and.b32 $high, $high, 0x0f0f0f0f;)",
             names);
    if (type == "u4") continue;
    for (const std::string& bytes : {low, high}) {
      // 30 times a sign bit is the upper four bits of its byte.
      out.emit("and.b32 #r_signs, $x, 0x08080808;\nmad.lo.u32 $x, #r_signs, 30, $x;",
               {{"x", bytes}});
    }
  }
  fragment = wide;
  return one_of(type, kFp8) ? "f16" : type == "s4" ? "s8" : "u8";
}

void accumulate_tiles(const Product& p, const Tile& tile, std::string_view sum_type,
                      const Fragment& sums, Emitter& out) {
  const std::string opcode =
      fmt::format("mma.sync.aligned.m{}n8k{}.row.col.{}.{}.{}.{}{}{}{}", 8 * tile.halves,
                  tile.depth * k_per_step(p.a_type), sum_type, p.a_type, p.b_type, sum_type,
                  p.operation.empty() ? "" : ".", p.operation, p.a_type == "b1" ? ".popc" : "");
  const int per_half = static_cast<int>(sums.size()) / p.halves;
  for (int step = 0; step < p.depth(); step += tile.depth) {
    for (int half = 0; half < p.halves; half += tile.halves) {
      Fragment a;
      for (int i = 0; i < tile.depth * tile.halves; ++i) {
        a.push_back(p.a_at(half + i % tile.halves, step + i / tile.halves));
      }
      const auto b = p.b.begin() + step;
      const auto first = sums.begin() + half * per_half;
      const std::string part = braced({first, first + tile.halves * per_half});
      out.emit({opcode, {part, braced(a), braced({b, b + tile.depth}), part}});
    }
  }
}

// The integer `literal`, if a sparse mma of this size has such a selector.
std::optional<int> read_selector(std::string literal, const Product& p) {
  if (literal.ends_with('U')) literal.pop_back();
  const auto selector = parse_number<int>(literal.substr(literal.starts_with("0x") ? 2 : 0));
  const int lanes_with_metadata = p.depth() / (element_bits(p.a_type) >= 16 ? 2 : 1);
  if (!selector || *selector < 0 || *selector >= 4 / lanes_with_metadata) return std::nullopt;
  return selector;
}

}  // namespace

std::optional<Product> read_grid_member(const Instruction& in, Emitter& out) {
  std::optional<Product> p = read_product(in, out);
  if (!p || out.is_refused() || in.has(kSparse) || p->saturates || p->c_type != p->d_type ||
      !one_of(p->a_type, "f16|bf16|tf32|s8|u8") || out.sm() >= 80 ||
      best_tile(*p, out.dialect()) != nullptr) {
    return std::nullopt;
  }
  return p;
}

void multiply(const Instruction& in, Emitter& out) {
  std::optional<Product> read = read_product(in, out);
  if (!read) return out.refuse(kUnknownForm);
  Product& p = *read;
  const bool sparse = in.has(kSparse);
  const int selector = sparse ? read_selector(out.operand(5), p).value_or(-1) : 0;
  if (selector < 0) return out.refuse("its sparsity selector is not valid");

  // A restored zero times an infinity or a NaN is NaN, where the original skips that element of B.
  // Such a B goes to a function that multiplies lane by lane, and skips them too.
  const bool skips = in.has(kNotFinite);
  if (sparse && p.d_type != "s32" && !skips && !in.has(kFinite)) {
    test_finite(p, out);
    out.emit(
        "@#p_not_finite $rare\n@!#p_not_finite $usual",
        {{"rare", Instruction{fmt::format("{}.{}", in.opcode, kNotFinite), in.operands}.text()},
         {"usual", Instruction{fmt::format("{}.{}", in.opcode, kFinite), in.operands}.text()}});
    return;
  }

  const bool is_fp8 = one_of(p.a_type, kFp8);
  const Tile* tile = skips ? nullptr : best_tile(p, out.dialect());
  if (!tile && call_shared_copy(in, skips ? -1 : kMostInPlace, out)) return;

  const int bits = p.a_type == "f64" ? 64 : 32;
  for (Fragment* source : {&p.a, &p.b, &p.c}) *source = copied(*source, bits, out);
  if (sparse) {
    const Fragment marks(p.a.size(), std::string(kPresent));
    if (skips)
      p.present = expand_sparse(p, copied(marks, bits, out), out.operand(4), selector, out);
    p.a = expand_sparse(p, p.a, out.operand(4), selector, out);
  }
  if (is_fp8 || (!tile && element_bits(p.a_type) == 4)) {
    widen(p.present, p.a_type, p.halves, out);
    p.a_type = widen(p.a, p.a_type, p.halves, out);
    p.b_type = widen(p.b, p.b_type, 1, out);
  }

  // The manual promises fp8 a sum in single precision, whatever the accumulator.
  const bool sums_in_f16 = !is_fp8 && !skips && p.c_type == "f16" && p.d_type == "f16";
  const bool unpacks = p.c_type == "f16" && !sums_in_f16;
  // Saturating part by part would not be saturating the whole, and no product alone overflows.
  const Fragment sums = p.saturates ? copied(Fragment(p.c.size(), "0"), bits, out)
                        : unpacks   ? unpack_f16(p.c, out)
                                    : p.c;
  Product form = p;
  form.c_type = form.d_type = unpacks ? "f32" : p.c_type;
  if (tile) {
    accumulate_tiles(p, *tile, form.c_type, sums, out);
  } else {
    multiply_grid(form, {{{p.a}}, {{p.b}}}, {sums}, {sums}, out);
  }
  if (p.d_type == "f16" && !sums_in_f16) return pack_f16(p.d, sums, out);
  for (std::size_t i = 0; i < p.d.size(); ++i) {
    out.emit(p.saturates ? Instruction{"add.sat.s32", {p.d[i], sums[i], p.c[i]}}
                         : Instruction{fmt::format("mov.b{}", bits), {p.d[i], sums[i]}});
  }
}

}  // namespace gpushim::ptx::matrix
