#include "interp/text/constant.hpp"

#include <algorithm>
#include <charconv>
#include <functional>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

constexpr unsigned kMaxNesting = 64;

Literal integer_literal(u64 bits, bool is_unsigned = false) {
  return {is_unsigned ? Literal::Kind::kUnsigned : Literal::Kind::kSigned, bits};
}

bool is_unsigned(const Literal& value) { return value.kind == Literal::Kind::kUnsigned; }

std::optional<Literal> read_number(std::string_view text) {
  const bool suffixed = text.ends_with('U');
  if (suffixed) text.remove_suffix(1);
  const auto digits = [&](std::string_view part, int base, std::optional<Literal::Kind> kind = {}) {
    const auto value = gpushim::parse_number<u64>(part, base);
    if (!value) return std::optional<Literal>();
    return std::optional(kind ? Literal{*kind, *value}
                              : integer_literal(*value, suffixed || *value >> 63 != 0));
  };
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | ' ') : '\0';
  if (prefix == 'f') return digits(text.substr(2), 16, Literal::Kind::kFloat32);
  if (prefix == 'd') return digits(text.substr(2), 16, Literal::Kind::kFloat64);
  if (prefix == 'x') return digits(text.substr(2), 16);
  if (prefix == 'b') return digits(text.substr(2), 2);
  if (text.find_first_of(".eE") == text.npos) return digits(text, text[0] == '0' ? 8 : 10);
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) return std::nullopt;
  return Literal{Literal::Kind::kFloat64, bits_of(value)};
}

// Integers are both unsigned if either is. The result is of their type, unless it is a truth.
template <typename Function>
Literal as_in_c(Literal a, Literal b) {
  const bool wraps = is_unsigned(a) || is_unsigned(b);
  if (a.is_integer()) {
    const auto number = [&](u64 bits) { return wraps ? i128{bits} : i128{static_cast<i64>(bits)}; };
    const auto result = Function()(number(a.bits), number(b.bits));
    return integer_literal(result, wraps && !std::is_same_v<decltype(result), const bool>);
  }
  if constexpr (std::is_invocable_r_v<double, Function, double, double>) {
    const auto result = Function()(as_f64(a.bits), as_f64(b.bits));
    if constexpr (std::is_same_v<decltype(result), const bool>) return integer_literal(result);
    return {Literal::Kind::kFloat64, bits_of(static_cast<double>(result))};
  }
  throw BadPtx{"an operator of integers is given floating-point numbers"};
}

Literal multiply_literals(Literal a, Literal b) {
  if (!a.is_integer()) return as_in_c<std::multiplies<>>(a, b);
  return integer_literal(a.bits * b.bits, is_unsigned(a) || is_unsigned(b));
}

struct BinaryOperator {
  std::string_view text;
  int precedence;
  Literal (*apply)(Literal, Literal);
};
constexpr BinaryOperator kOperators[] = {
    {"||", 1, as_in_c<std::logical_or<>>},
    {"&&", 2, as_in_c<std::logical_and<>>},
    {"|", 3, as_in_c<std::bit_or<>>},
    {"^", 4, as_in_c<std::bit_xor<>>},
    {"&", 5, as_in_c<std::bit_and<>>},
    {"==", 6, as_in_c<std::equal_to<>>},
    {"!=", 6, as_in_c<std::not_equal_to<>>},
    {"<", 7, as_in_c<std::less<>>},
    {">", 7, as_in_c<std::greater<>>},
    {"<=", 7, as_in_c<std::less_equal<>>},
    {">=", 7, as_in_c<std::greater_equal<>>},
    {"<<", 8, [](Literal a, Literal b) { return Literal{a.kind, a.bits << b.bits % 64}; }},
    {">>", 8,
     [](Literal a, Literal b) {
       const u64 fill = is_unsigned(a) ? 0 : -(a.bits >> 63);
       return Literal{a.kind, (a.bits ^ fill) >> b.bits % 64 ^ fill};
     }},
    {"+", 9, as_in_c<std::plus<>>},
    {"-", 9, as_in_c<std::minus<>>},
    {"*", 10, multiply_literals},
    {"/", 10, as_in_c<std::divides<>>},
    {"%", 10, [](Literal a, Literal b) { return integer_literal(a.bits % b.bits, true); }}};

Literal parse_conditional(Lexer& lexer, unsigned depth);

Literal parse_unary(Lexer& lexer, unsigned depth) {
  if (depth++ > kMaxNesting) lexer.fail("less nesting");
  if (lexer.accept("+")) return parse_unary(lexer, depth);
  if (lexer.accept("~")) return integer_literal(~parse_unary(lexer, depth).bits, true);
  if (lexer.accept("!")) return integer_literal(parse_unary(lexer, depth).bits == 0);
  if (lexer.accept("WARP_SZ")) return integer_literal(kWarpSize);
  if (lexer.accept("-")) {
    const Literal value = parse_unary(lexer, depth);
    if (value.is_integer()) return {value.kind, -value.bits};
    return {value.kind, value.bits ^ (value.kind == Literal::Kind::kFloat32 ? kF32 : kF64).sign()};
  }
  if (lexer.accept("(")) {
    const bool casts = lexer.at(".u64") || lexer.at(".s64");
    const Literal value =
        casts ? integer_literal(0, lexer.next().text == ".u64") : parse_conditional(lexer, depth);
    lexer.expect(")");
    return casts ? Literal{value.kind, parse_unary(lexer, depth).bits} : value;
  }
  const auto value = lexer.at(Token::Kind::kNumber) ? read_number(lexer.peek().text) : std::nullopt;
  if (!value) lexer.fail("a number");
  lexer.next();
  return *value;
}

Literal parse_binary(Lexer& lexer, int precedence, unsigned depth) {
  Literal left = parse_unary(lexer, depth);
  while (!lexer.at(",") && !lexer.at(";") && left.kind != Literal::Kind::kFloat32) {
    const auto* op = std::ranges::find(kOperators, lexer.peek().text, &BinaryOperator::text);
    if (op == std::end(kOperators) || op->precedence <= precedence) break;
    lexer.next();
    const Literal right = parse_binary(lexer, op->precedence, depth);
    if (left.is_integer() ? !right.is_integer() : right.kind != left.kind)
      lexer.fail("two numbers of one kind before this");
    if (right.bits == 0 && (op->text == "%" || (op->text == "/" && right.is_integer())))
      lexer.fail("a divisor other than 0 before this");
    left = op->apply(left, right);
  }
  return left;
}

Literal parse_conditional(Lexer& lexer, unsigned depth) {
  const Literal condition = parse_binary(lexer, 0, depth);
  if (!lexer.accept("?")) return condition;
  const Literal chosen = parse_conditional(lexer, depth + 1);
  lexer.expect(":");
  const Literal otherwise = parse_conditional(lexer, depth + 1);
  // The manual gives both the same type, but ptxas leaves each its own.
  return condition.bits != 0 ? chosen : otherwise;
}

}  // namespace

u64 Literal::as(const Type& type) const {
  if (is_integer()) {
    if (type.kind == Type::Kind::kPredicate) return bits != 0;
    // Packed and narrow formats live in registers of plain bits.
    if (type != kSingle && type.format != &kF64) return bits;
    throw BadPtx{"an integer stands where a floating-point number belongs"};
  }
  if (type.is_float() && type.width == 16)
    return encode(decode(bits, kind == Kind::kFloat32 ? kF32 : kF64), *type.format);
  // ptxas narrows a double, but does not widen a single: its bits become the double's low half.
  if (kind == Kind::kFloat32 || type.width == 64) return bits;
  return std::bit_cast<u32>(static_cast<float>(as_f64(bits)));
}

Literal parse_constant(Lexer& lexer) { return parse_conditional(lexer, 0); }

std::optional<unsigned> parse_count(Lexer& lexer) {
  if (!lexer.accept("<")) return std::nullopt;
  const u64 count = parse_unary(lexer, 0).bits;
  lexer.expect(">");
  return count;
}

}  // namespace simgpu::interp
