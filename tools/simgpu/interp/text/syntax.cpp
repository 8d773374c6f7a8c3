#include "interp/text/syntax.hpp"

#include <algorithm>
#include <charconv>
#include <span>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

using gpushim::parse_number;
using enum Token::Kind;

constexpr unsigned kMaxNesting = 64;
constexpr u64 kMaxElements = u64{1} << 36;

std::optional<Literal> read_number(std::string_view text) {
  const auto digits = [](std::string_view part, int base, Literal::Kind kind) {
    const auto value = parse_number<u64>(part, base);
    return value ? std::optional(Literal{kind, *value}) : std::nullopt;
  };
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | ' ') : '\0';
  if (prefix == 'f') return digits(text.substr(2), 16, Literal::Kind::kFloat32);
  if (prefix == 'd') return digits(text.substr(2), 16, Literal::Kind::kFloat64);
  if (text.ends_with('U')) text.remove_suffix(1);
  if (prefix == 'x') return digits(text.substr(2), 16, Literal::Kind::kInteger);
  if (prefix == 'b') return digits(text.substr(2), 2, Literal::Kind::kInteger);
  if (text.find_first_of(".eE") == std::string_view::npos) {
    return digits(text, text[0] == '0' ? 8 : 10, Literal::Kind::kInteger);
  }
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) return std::nullopt;
  return Literal{Literal::Kind::kFloat64, bits_of(value)};
}

struct BinaryOperator {
  std::string_view text;
  int precedence;
  u64 (*apply)(u64, u64);
};
constexpr BinaryOperator kOperators[] = {
    {"|", 1, [](u64 a, u64 b) { return a | b; }},
    {"^", 2, [](u64 a, u64 b) { return a ^ b; }},
    {"&", 3, [](u64 a, u64 b) { return a & b; }},
    {"<<", 4, [](u64 a, u64 b) { return a << (b & 63); }},
    {">>", 4, [](u64 a, u64 b) -> u64 { return static_cast<i64>(a) >> (b & 63); }},
    {"+", 5, [](u64 a, u64 b) { return a + b; }},
    {"-", 5, [](u64 a, u64 b) { return a - b; }},
    {"*", 6, [](u64 a, u64 b) { return a * b; }},
    {"/", 6, [](u64 a, u64 b) -> u64 { return i128{static_cast<i64>(a)} / static_cast<i64>(b); }}};

Literal parse_expression(Lexer& lexer, int precedence, unsigned depth);

Literal parse_unary(Lexer& lexer, unsigned depth) {
  if (depth++ > kMaxNesting) lexer.fail("less nesting");
  if (lexer.accept("+")) return parse_unary(lexer, depth);
  if (lexer.accept("~")) return {.bits = ~parse_unary(lexer, depth).bits};
  if (lexer.accept("!")) return {.bits = parse_unary(lexer, depth).bits == 0};
  if (lexer.accept("WARP_SZ")) return {.bits = kWarpSize};
  if (lexer.accept("-")) {
    const Literal value = parse_unary(lexer, depth);
    if (value.kind == Literal::Kind::kInteger) return {.bits = -value.bits};
    return {value.kind, value.bits ^ (value.kind == Literal::Kind::kFloat32 ? kF32 : kF64).sign()};
  }
  if (lexer.accept("(")) {
    const Literal value = parse_expression(lexer, 0, depth);
    lexer.expect(")");
    return value;
  }
  const auto value = lexer.at(kNumber) ? read_number(lexer.peek().text) : std::nullopt;
  if (!value) lexer.fail("a number");
  lexer.next();
  return *value;
}

Literal parse_expression(Lexer& lexer, int precedence, unsigned depth) {
  Literal left = parse_unary(lexer, depth);
  while (left.kind == Literal::Kind::kInteger) {
    const auto* op = std::ranges::find(kOperators, lexer.peek().text, &BinaryOperator::text);
    if (op == std::end(kOperators) || op->precedence <= precedence) break;
    lexer.next();
    const Literal right = parse_expression(lexer, op->precedence, depth);
    if (right.kind != left.kind) lexer.fail("an integer before this");
    if (op->text == "/" && right.bits == 0) lexer.fail("a divisor other than 0 before this");
    left.bits = op->apply(left.bits, right.bits);
  }
  return left;
}

bool at_name(const Lexer& lexer) { return lexer.at(kName) && !lexer.at("WARP_SZ"); }

Literal parse_offset(Lexer& lexer) {
  return lexer.at("+") || lexer.at("-") ? parse_constant(lexer) : Literal{};
}

Term parse_scalar(Lexer& lexer) {
  Term term;
  if (lexer.at("!") || lexer.at("-")) {
    Lexer ahead = lexer;
    ahead.next();
    term.negated = at_name(ahead);
    if (term.negated) lexer = ahead;
  }
  if (!at_name(lexer)) return {.literal = parse_constant(lexer)};
  term.kind = Term::Kind::kName;
  term.name = lexer.next().text;
  if (lexer.at(kDotted)) term.selector = lexer.next().text.substr(1);
  term.indexed = lexer.accept("[");
  term.literal = term.indexed ? parse_constant(lexer) : parse_offset(lexer);
  if (term.indexed) lexer.expect("]");
  return term;
}

Term parse_group(Lexer& lexer, Term::Kind kind, std::string_view closer) {
  Term group{.kind = kind};
  while (!lexer.accept(closer)) {
    if (!group.parts.empty()) lexer.expect(",");
    group.parts.push_back(parse_scalar(lexer));
  }
  return group;
}

void parse_address_initial(Lexer& lexer, Initial& initial) {
  // Variables that may be named here have the same address in their own space as generically.
  const bool generic = lexer.accept("generic");
  if (generic) lexer.expect("(");
  if (at_name(lexer)) initial.symbol = lexer.next().text;
  if (generic) lexer.expect(")");
  initial.literal = initial.symbol.empty() ? parse_constant(lexer) : parse_offset(lexer);
}

// `strides` holds the scalars in one element at each depth of braces. Returns the next index.
u64 parse_initials(Lexer& lexer, std::span<const u64> strides, u64 index,
                   std::vector<Initial>& out) {
  if (!strides.empty() && lexer.accept("{")) {
    while (!lexer.accept("}")) {
      const u64 step = lexer.at("{") ? strides[0] : 1;
      parse_initials(lexer, strides.subspan(1), index, out);
      index += step;
      if (!lexer.at("}")) lexer.expect(",");
    }
    return index;
  }
  Initial& initial = out.emplace_back(Initial{.index = index});
  parse_address_initial(lexer, initial);
  if (lexer.accept("(")) {
    initial.mask = initial.literal.bits;
    parse_address_initial(lexer, initial);
    lexer.expect(")");
  }
  return index + 1;
}

Declaration parse_qualifiers(Lexer& lexer) {
  if (!at_declaration(lexer)) lexer.fail("a state space");
  Declaration result{.space = *find_space(lexer.next().text.substr(1))};
  bool pointee = false;  // what follows .ptr describes the memory that is pointed to
  while (lexer.at(kDotted)) {
    const std::string_view word = lexer.next().text.substr(1);
    if (const auto type = find_type(word)) {
      result.type = *type;
    } else if (word == "align") {
      const u64 alignment = parse_constant(lexer).bits;
      if (!std::has_single_bit(alignment)) lexer.fail("a power of two before this");
      if (!pointee) result.alignment = alignment;
    } else if (word == "v2" || word == "v4" || word == "v8") {
      result.vector = word[1] - '0';
    } else if (word == "attribute") {
      lexer.skip_past(")");
    } else if (word == "ptr") {
      pointee = true;
    } else if (!pointee || !find_space(word)) {
      lexer.fail(gpushim::cat("a known qualifier in place of .", word, " before this"));
    }
  }
  if (result.type.width == 0) lexer.fail("a type");
  result.alignment = std::max(result.alignment, result.bytes());
  return result;
}

Declaration parse_declarator(Lexer& lexer, Declaration result) {
  result.name = lexer.expect(kName, "a name");
  if (lexer.accept("<")) {
    result.registers = parse_constant(lexer).bits;
    lexer.expect(">");
  }
  std::vector<u64> strides;
  while (lexer.accept("[")) {
    const u64 extent = lexer.at("]") ? 0 : parse_constant(lexer).bits;
    if (extent > kMaxElements / std::max<u64>(result.elements, 1)) lexer.fail("a smaller array");
    lexer.expect("]");
    result.elements *= extent;
    for (u64& stride : strides) stride *= extent;
    strides.push_back(result.vector);
  }
  if (result.vector > 1) strides.push_back(1);
  if (lexer.accept("=")) {
    const u64 scalars = parse_initials(lexer, strides, 0, result.initials);
    if (result.elements == 0) result.elements = align_up(scalars, result.vector) / result.vector;
  }
  return result;
}

}  // namespace

u64 Literal::as(const Type& type) const {
  if (kind == Kind::kInteger) {
    if (type.kind == Type::Kind::kPredicate) return bits != 0;
    // Packed and narrow formats live in registers of plain bits.
    if (type != kSingle && type.format != &kF64) return bits;
    throw BadPtx{"an integer stands where a floating-point number belongs"};
  }
  const Format* own = kind == Kind::kFloat32 ? &kF32 : &kF64;
  const Format* wanted = type.width == 64 ? &kF64 : &kF32;
  if (type.is_float() && type.width == 16) wanted = type.format;
  return own == wanted ? bits : encode(decode(bits, *own), *wanted);
}

Literal parse_constant(Lexer& lexer) { return parse_expression(lexer, 0, 0); }

Term parse_term(Lexer& lexer, bool in_call) {
  if (lexer.accept("{")) return parse_group(lexer, Term::Kind::kVector, "}");
  if (in_call && lexer.accept("(")) return parse_group(lexer, Term::Kind::kList, ")");
  if (lexer.accept("[")) {
    Term address = parse_scalar(lexer);
    address.kind = Term::Kind::kAddress;
    lexer.expect("]");
    return address;
  }
  Term term = parse_scalar(lexer);
  if (!lexer.accept("|")) return term;
  return {.kind = Term::Kind::kPair, .parts = {term, parse_scalar(lexer)}};
}

bool at_declaration(const Lexer& lexer) {
  return lexer.at(kDotted) && find_space(lexer.peek().text.substr(1));
}

std::vector<Declaration> parse_declarations(Lexer& lexer) {
  const Declaration common = parse_qualifiers(lexer);
  std::vector<Declaration> result;
  do {
    result.push_back(parse_declarator(lexer, common));
  } while (lexer.accept(","));
  lexer.expect(";");
  return result;
}

std::vector<Declaration> parse_parameters(Lexer& lexer) {
  std::vector<Declaration> result;
  if (!lexer.accept("(")) return result;
  while (!lexer.accept(")")) {
    if (!result.empty()) lexer.expect(",");
    result.push_back(parse_declarator(lexer, parse_qualifiers(lexer)));
  }
  return result;
}

bool skip_annotation(Lexer& lexer) {
  if (lexer.accept(".pragma")) {
    lexer.skip_past(";");
  } else if (lexer.accept(".section")) {
    lexer.skip_past("}");
  } else if (lexer.accept(".loc") || lexer.accept(".file")) {
    // These have no semicolon.
    while (lexer.at(kNumber) || lexer.at(kString) || lexer.at(",") || lexer.at("inlined_at")) {
      lexer.next();
      if (lexer.accept("function_name")) parse_scalar(lexer);
    }
  } else {
    return false;
  }
  return true;
}

}  // namespace simgpu::interp
