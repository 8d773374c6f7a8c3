#include "matrix_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "base/text.hpp"

namespace gpushim::matrix_cases {
namespace {

struct Format {
  std::string_view name;
  int bits;
  int exponent_bits = 0;  // 0 for an integer
  int ignored_bits = 0;

  int fraction_bits() const { return bits - 1 - exponent_bits; }
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
};

constexpr Format kFormats[] = {{"f64", 64, 11}, {"f32", 32, 8}, {"tf32", 32, 8, 13}, {"f16", 16, 5},
                               {"bf16", 16, 8}, {"e4m3", 8, 4}, {"e5m2", 8, 5},      {"s32", 32},
                               {"s8", 8},       {"u8", 8},      {"s4", 4},           {"u4", 4},
                               {"b1", 1}};

const Format& format_of(std::string_view type) {
  const auto* format = std::ranges::find(kFormats, type, &Format::name);
  if (format == std::end(kFormats))
    throw std::invalid_argument(fmt::format("no such type: {}", type));
  return *format;
}

std::uint64_t ones(int count) { return count == 64 ? ~std::uint64_t{0} : (1ULL << count) - 1; }

// Of either sign, with an exponent field from `lowest` to three more.
std::uint64_t random_float(const Format& format, int lowest, std::mt19937_64& random) {
  const std::uint64_t sign = random() % 2;
  const std::uint64_t exponent = lowest + random() % 4;
  return sign << (format.bits - 1) | exponent << format.fraction_bits() |
         (random() & ones(format.fraction_bits()));
}

std::uint64_t random_element(const Format& format, char role, Values values,
                             std::mt19937_64& random) {
  if (format.exponent_bits == 0) {
    const std::uint64_t top = 1ULL << (format.bits - 1);
    if (role == 'c' && values == Values::kSpecial) return top - 200 + random() % 400;
    const std::uint64_t extremes[] = {top, top - 1, ones(format.bits)};
    return values == Values::kExtreme && role != 'c' ? extremes[random() % 3]
                                                     : random() & ones(format.bits);
  }
  if (values == Values::kSpecial && random() % 8 == 0) return random() % 2 << (format.bits - 1);
  if (values != Values::kExtreme || role == 'c') {
    return random_float(format, format.bias() - 2, random);
  }
  // Subnormal f16 and fp8 are normal in the sum, and tensor cores keep them.
  const int smallest = format.exponent_bits <= 5 ? 0 : 1;
  return random_float(format, role == 'a' ? 2 * format.bias() - 5 : smallest, random);
}

std::string judge_integer(Number exact, bool saturates, std::uint64_t bits) {
  using Limits = std::numeric_limits<std::int32_t>;
  auto expected = static_cast<std::int64_t>(exact);
  if (saturates) expected = std::clamp<std::int64_t>(expected, Limits::min(), Limits::max());
  const auto got = static_cast<std::int32_t>(bits);
  return got == static_cast<std::int32_t>(expected)
             ? ""
             : fmt::format("{} instead of {}", got, expected);
}

}  // namespace

int bits_of(std::string_view type) { return format_of(type).bits; }

std::uint64_t get_bits(std::span<const std::uint8_t> bytes, std::size_t bit, int count) {
  std::uint64_t value = 0;
  for (int i = 0; i < count; ++i, ++bit) value |= (bytes[bit / 8] >> bit % 8 & 1ULL) << i;
  return value;
}

void put_bits(Bytes& bytes, std::size_t bit, int count, std::uint64_t value) {
  for (int i = 0; i < count; ++i, ++bit) {
    std::uint8_t& byte = bytes.at(bit / 8);
    byte = (byte & ~(1 << bit % 8)) | (value >> i & 1) << bit % 8;
  }
}

Number decode(std::string_view type, std::uint64_t bits) {
  const Format& format = format_of(type);
  const bool negative = (bits >> (format.bits - 1) & 1) != 0;
  if (format.exponent_bits == 0) {
    return Number(bits) - (negative && type[0] == 's' ? std::ldexp(1.0L, format.bits) : 0);
  }
  const std::uint64_t fraction = bits & ones(format.fraction_bits()) & ~ones(format.ignored_bits);
  const int exponent =
      static_cast<int>(bits >> format.fraction_bits() & ones(format.exponent_bits));
  Number size = std::ldexp(Number(fraction + (exponent == 0 ? 0 : 1ULL << format.fraction_bits())),
                           std::max(exponent, 1) - format.bias() - format.fraction_bits());
  if (exponent == 2 * format.bias() + 1 && (type != "e4m3" || fraction == 7)) {
    size = fraction == 0 ? INFINITY : NAN;
  }
  return negative ? -size : size;
}

std::string Problem::judge(int row, int column, std::uint64_t bits) const {
  Number exact = decode(types.c, c.at(row, column));
  Number magnitude = std::abs(exact);
  for (int k = 0; k < a.columns; ++k) {
    if (skipped.rows != 0 && skipped.at(row, k) != 0) continue;
    const Number x = decode(types.a, a.at(row, k));
    const Number y = decode(types.b, b.at(k, column));
    exact += types.modifier == "xor" ? Number(x != y) : x * y;
    magnitude += std::abs(x * y);
  }
  if (types.d == "s32") return judge_integer(exact, types.modifier == "satfinite", bits);

  // Each addition may lose one place of the sum's type, in any order and direction. Only f16
  // times f16 plus f16 may be summed in f16; otherwise that is one last rounding.
  const auto last_place = [&](std::string_view type) {
    return std::ldexp(magnitude, -format_of(type).fraction_bits());
  };
  const bool rounds_once = types.d == "f16" && (types.a != "f16" || types.c != "f16");
  Number tolerance = last_place(rounds_once ? "f32" : types.d) * (a.columns + 1);
  if (rounds_once) tolerance += std::ldexp(std::abs(exact), -10) + std::ldexp(1.0L, -24);
  const Number own_error = std::ldexp(magnitude, -59);
  const Number got = decode(types.d, bits);
  const bool right = !std::isfinite(exact)
                         ? got == exact || (std::isnan(got) && std::isnan(exact))
                         : got >= exact - (types.modifier == "rp" ? own_error : tolerance) &&
                               got <= exact + (types.modifier == "rm" ? own_error : tolerance);
  return right ? "" : fmt::format("{} instead of {}", std::to_string(got), std::to_string(exact));
}

Problem random_problem(const Arithmetic& types, int m, int n, int k, Values values,
                       std::mt19937_64& random) {
  const auto fill = [&](Matrix matrix, std::string_view type, char role) {
    const Format& format = format_of(type);
    for (std::uint64_t& cell : matrix.cells) cell = random_element(format, role, values, random);
    if (values == Values::kSpecial && format.exponent_bits != 0) {
      const std::uint64_t infinity = ones(format.exponent_bits) << format.fraction_bits();
      // e4m3 has no infinity: that pattern is 256.
      matrix.cells[random() % matrix.cells.size()] = role == 'b' ? ones(format.bits) : infinity;
    }
    return matrix;
  };
  return {types, fill({m, k}, types.a, 'a'), fill({k, n}, types.b, 'b'),
          fill({m, n}, types.c, 'c')};
}

std::string module_text(int sm, Version version, std::string_view body) {
  return fmt::format(R"(.version {}
.target sm_{}
.address_size 64
.visible .entry run(.param .u64 in, .param .u64 out)
{{
.reg .b32 %r<64>, %thread, %offset, %word;
.reg .b64 %d<64>, %in, %out, %at;
.reg .b16 %h<2>;
.reg .pred %p;
mov.u32 %thread, %tid.x;
ld.param.u64 %in, [in];
ld.param.u64 %out, [out];
{}ret;
}}
)",
                     version.text(), sm, body);
}

std::string register_list(char kind, int first, int count) {
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i) names[i] = fmt::format("%{}{}", kind, first + i);
  return fmt::format("{{{}}}", join(names, ","));
}

std::string per_thread(bool load, std::string_view base, char kind, int first, int count) {
  const int bytes = kind == 'd' ? 8 : 4;
  std::string text = fmt::format("mad.wide.u32 %at, %thread, {}, {};\n", count * bytes, base);
  for (int i = 0; i < count; ++i) {
    const std::string name = fmt::format("%{}{}", kind, first + i);
    const std::string at = fmt::format("[%at+{}]", i * bytes);
    text += fmt::format("{}.b{} {}, {};\n", load ? "ld" : "st", 8 * bytes, load ? name : at,
                        load ? at : name);
  }
  return text;
}

std::string copy_tile(bool into_shared, std::string_view global, std::size_t size,
                      unsigned threads) {
  return fmt::format(
      "{{\n"
      "bar.sync 0;\n"
      "shl.b32 %offset, %thread, 2;\n"
      "next:\n"
      "mad.wide.u32 %at, %offset, 1, {};\n"
      "mov.u32 %r63, tile;\n"
      "add.u32 %r63, %r63, %offset;\n"
      "{}add.u32 %offset, %offset, {};\n"
      "setp.lt.u32 %p, %offset, {};\n"
      "@%p bra next;\n"
      "bar.sync 0;\n"
      "}}\n",
      global,
      into_shared ? "ld.b32 %word, [%at];\nst.shared.b32 [%r63], %word;\n"
                  : "ld.shared.b32 %word, [%r63];\nst.b32 [%at], %word;\n",
      4 * threads, size);
}

}  // namespace gpushim::matrix_cases
