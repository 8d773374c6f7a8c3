// mma and wmma, on numbers whose sums are exact in any order and in every accumulator.
#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "cases/matrix_model.hpp"
#include "ptx/instruction.hpp"
#include "ptx/support.hpp"
#include "ptx/words.hpp"
#include "statements.hpp"

namespace gpushim::mixed {
namespace {

using matrix_cases::bits_of;
using matrix_cases::register_list;

const TameType* tame_type(std::string_view type) {
  const auto* found =
      std::ranges::find_if(kTameTypes, [&](auto& tame) { return ptx::one_of(type, tame.names); });
  return found == std::end(kTameTypes) ? nullptr : found;
}

struct Shape {
  int m, n, k;

  explicit Shape(std::string_view text) {
    const auto number = [&](char after, char before) {
      const std::size_t start = text.find(after) + 1;
      return *parse_number<int>(text.substr(start, text.find(before) - start));
    };
    m = number('m', 'n'), n = number('n', 'k'), k = number('k', '.');
  }
};

// Hands out one fragment's registers after another's.
struct Fragments {
  explicit Fragments(std::string_view type) : bits(type == "f64" ? 64 : 32) {}

  int count(int elements, std::string_view type) const {
    return elements * bits_of(type) / 32 / bits;
  }
  std::string at(int first, int registers) const {
    return register_list(bits == 64 ? 'd' : 'r', first, registers);
  }
  std::string next(int registers) { return at(std::exchange(used, used + registers), registers); }

  int bits;
  int used = 0;
};

std::string tamed(std::string_view fragment, std::string_view type, int bits) {
  std::string text;
  const TameType* tame = tame_type(type);
  for (const std::string_view name : ptx::identifiers_in(tame ? fragment : "")) {
    text += fmt::format("and.b{} {}, {}, {}; or.b{} {}, {}, {};", bits, name, name,
                        hex(tame->keep >> (64 - bits)), bits, name, name,
                        hex(tame->set >> (64 - bits)));
  }
  return text;
}

// The result overwrites the sources from register `first` on.
std::string mma(const std::string& form, int first) {
  const ptx::Instruction in{form};
  const Shape shape(in.find("m8*|m16*"));
  const auto types = in.types();  // of D, A, B and C
  const bool sparse = in.has("sp*");
  const int products = shape.m == 8 && types[1] == "f16" ? 4 : 1;
  const int elements[] = {shape.m * 8, shape.m * shape.k / (sparse ? 2 : 1), shape.k * 8,
                          shape.m * 8};
  Fragments fragments(types[1]);
  std::string text;
  std::string operands = fragments.at(first, fragments.count(products * elements[0], types[0]));
  for (int i = 1; i < 4; ++i) {
    const std::string source = fragments.next(fragments.count(products * elements[i], types[i]));
    text += tamed(source, types[i], fragments.bits);
    operands += fmt::format(", {}", source);
  }
  if (sparse) {
    // Each four bits are 0x4 or 0xe, which every type accepts.
    text += "and.b32 %t, %r20, 0x11111111; mad.lo.u32 %t, %t, 10, 0x44444444;";
    operands += ", %t, 0";
  }
  return fmt::format("{}@ {} {};", text, form, operands);
}

// From memory to memory, since what a register of a fragment holds is not defined.
std::string wmma(const std::string& form) {
  const std::vector<std::string_view> words = split(form, ' ');
  const std::string_view shape_name = words[0], factor = words[1], sum = words[2];
  const std::string_view a_order = words[3], sum_order = words[4];
  const Shape shape(shape_name);
  Fragments fragments(factor);
  std::string text;
  const auto load = [&](char role, std::string_view order, int elements, std::string_view type) {
    const bool repeats = type == "f16" && role != 'c';
    std::string fragment = fragments.next(repeats ? 8 : fragments.count(elements, type));
    const TameType* tame = tame_type(type);
    text += fmt::format("wmma.load.{}.sync.aligned.{}.{}.global.{} {}, [%in+{}];", role, order,
                        shape_name, type, fragment,
                        tame ? kTame + (tame - kTameTypes) * kTameBytes : 0);
    return fragment;
  };
  const std::string a = load('a', a_order, shape.m * shape.k, factor);
  const std::string b = load('b', "col", shape.k * shape.n, factor);
  const std::string c = load('c', sum_order, shape.m * shape.n, sum);
  text += fmt::format(
      "@ wmma.mma.sync.aligned.{}.col.{}.{}{}.{} {}, {}, {}, {}; bar.warp.sync -1; "
      "wmma.store.d.sync.aligned.row.{}.shared.{} [%tile], {}; bar.warp.sync -1;",
      a_order, shape_name, sum, factor == "f16" ? "" : fmt::format(".{}.{}", factor, factor), sum,
      c, a, b, c, shape_name, sum, c);
  // Every register that was used gets a part of the result.
  const int word = fragments.bits / 8;
  const int words_each = shape.m * shape.n * bits_of(sum) / 8 / 32 / word;
  text += fmt::format("and.b32 %t, %thread, 31; mad.lo.u32 %t, %t, {}, %tile;", words_each * word);
  for (int i = 0; i < fragments.used; ++i) {
    text += fmt::format("ld.shared.b{} {}{}, [%t+{}];", fragments.bits, word == 8 ? "%d" : "%r", i,
                        i % words_each * word);
  }
  return text;
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long patterns take several lines.
constexpr std::string_view kProducts[] = {
    "mma.sync.aligned.m16n8k<8|16>.row.col.<f32.f16.f16.f32|f16.f16.f16.f16|f32.bf16.bf16.f32>",
    "mma.sync.aligned.m16n8k<4|8>.row.col.f32.tf32.tf32.f32",
    "mma.sync.aligned.m8n8k4.<row|col>.<row|col>.<f32.f16.f16.f32|f16.f16.f16.f16>",
    "mma.sync.aligned.<m8n8k4|m16n8k4|m16n8k16>.row.col.f64.f64.f64.f64",
    "mma.sync.aligned.<m8n8k16|m16n8k16|m16n8k32>.row.col<|.satfinite>.s32.<s8|u8>.<s8|u8>.s32",
    "mma.sync.aligned.<m8n8k32|m16n8k64>.row.col.s32.<s4|u4>.<s4|u4>.s32",
    "mma.sync.aligned.<m8n8k128|m16n8k256>.row.col.s32.b1.b1.s32.<xor|and>.popc",
    "mma.sync.aligned.m16n8k<16|32>.row.col.<f32.e4m3.e5m2.f32|f16.e4m3.e4m3.f16>",
    "mma.sp<|::ordered_metadata>.sync.aligned.<m16n8k32.row.col.f32.f16.f16.f32"
    "|m16n8k16.row.col.f32.bf16.bf16.f32|m16n8k8.row.col.f32.tf32.tf32.f32"
    "|m16n8k32.row.col.s32.s8.u8.s32|m16n8k64.row.col.f32.e4m3.e4m3.f32>",
};

// The shape, the types of the factors and of the sums, and the orders of A and C.
constexpr std::string_view kWmmaProducts[] = {
    "<m16n16k16|m8n32k16|m32n8k16> <f16 f32|f16 f16|bf16 f32|s8 s32> <row|col> <row|col>",
    "<m16n16k8 tf32 f32|m8n8k4 f64 f64|m8n8k32 u4 s32> row <row|col>",
};

// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace

std::vector<std::vector<std::string>> product_rows() {
  std::vector<std::vector<std::string>> rows;
  for (const std::string_view pattern : kProducts) {
    auto& row = rows.emplace_back();
    for (const std::string& form : ptx::expand(pattern)) {
      for (const int first : {0, 3, 12}) row.push_back(mma(form, first));
    }
  }
  for (const std::string_view pattern : kWmmaProducts) {
    auto& row = rows.emplace_back();
    for (const std::string& form : ptx::expand(pattern)) row.push_back(wmma(form));
  }
  return rows;
}

}  // namespace gpushim::mixed
