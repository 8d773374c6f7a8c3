#include "interp/text/syntax.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

using enum Token::Kind;

constexpr unsigned kMaxNumberedVariables = 1 << 16;
constexpr unsigned kMaxDimensions = 64;
constexpr u64 kMaxElements = u64{1} << 36;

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
  if (term.indexed && at_name(lexer)) term.index = lexer.next().text;
  term.literal = term.indexed && term.index.empty() ? parse_constant(lexer) : parse_offset(lexer);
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

// Returns the number of elements in the outermost braces. The manual pads a row that is short, but
// ptxas lets the next one follow at once.
u64 parse_initials(Lexer& lexer, unsigned dimensions, std::vector<Initial>& out) {
  if (dimensions > 0 && lexer.accept("{")) {
    u64 count = 0;
    for (; !lexer.accept("}"); ++count) {
      if (count > 0) lexer.expect(",");
      parse_initials(lexer, dimensions - 1, out);
    }
    return count;
  }
  // The field of a texture, as in filter_mode = nearest.
  if (Lexer ahead = lexer; at_name(ahead) && (ahead.next(), ahead.accept("="))) {
    ahead.next();
    lexer = ahead;
    return 0;
  }
  Initial& initial = out.emplace_back();
  parse_address_initial(lexer, initial);
  if (lexer.accept("(")) {
    initial.mask = initial.literal.bits;
    parse_address_initial(lexer, initial);
    lexer.expect(")");
  }
  return 1;
}

Declaration parse_qualifiers(Lexer& lexer) {
  if (!at_declaration(lexer)) lexer.fail("a state space");
  Declaration result{.space = Space::kGeneric};
  bool pointee = false;  // what follows .ptr describes the memory that is pointed to
  while (lexer.at(kDotted)) {
    if (skip_attribute(lexer)) continue;
    const std::string_view word = lexer.next().text.substr(1);
    if (const auto type = find_type(word)) {
      result.type = *type;
    } else if (word == "align") {
      const u64 alignment = parse_constant(lexer).bits;
      if (!std::has_single_bit(alignment)) lexer.fail("a power of two before this");
      if (!pointee) result.alignment = alignment;
    } else if (word == "v2" || word == "v4" || word == "v8") {
      result.vector = word[1] - '0';
    } else if (const auto space = find_space(word); space && result.space == Space::kGeneric) {
      result.space = *space;
    } else if (word == "ptr") {
      pointee = true;
    } else if (!pointee || !find_space(word)) {
      lexer.fail(fmt::format("a known qualifier in place of .{} before this", word));
    }
  }
  if (result.space == Space::kGeneric) lexer.fail("a state space");
  if (result.type.width == 0) lexer.fail("a type");
  result.alignment = std::max(result.alignment, result.bytes());
  return result;
}

Declaration parse_declarator(Lexer& lexer, Declaration result) {
  result.name = lexer.expect(kName, "a name");
  result.position = result.name.data();
  result.registers = parse_count(lexer).value_or(0);
  unsigned dimensions = 1;  // a vector's, or a texture's fields
  bool unsized = false;
  for (; lexer.accept("["); ++dimensions) {
    unsized |= lexer.at("]");
    const u64 extent = lexer.at("]") ? 1 : parse_constant(lexer).bits;
    if (extent > kMaxElements / std::max<u64>(result.elements, 1) || dimensions > kMaxDimensions)
      lexer.fail("a smaller array");
    lexer.expect("]");
    result.elements *= extent;
  }
  const u64 rows = lexer.accept("=") ? parse_initials(lexer, dimensions, result.initials) : 0;
  if (unsized) result.elements *= rows;
  return result;
}

// Registers keep the short form, since a function has thousands.
void add_numbered(const Lexer& lexer, Declaration declared, std::vector<Declaration>& out) {
  const unsigned count = std::exchange(declared.registers, 0);
  if (count > kMaxNumberedVariables) lexer.fail("fewer variables before this");
  for (unsigned number = 0; number < count; ++number) {
    Declaration& one = out.emplace_back(declared);
    one.numbered_name = std::make_shared<std::string>(fmt::format("{}{}", declared.name, number));
    one.name = *one.numbered_name;
  }
}

}  // namespace

Term parse_term(Lexer& lexer, bool in_call) {
  if (lexer.accept("{")) return parse_group(lexer, Term::Kind::kVector, "}");
  if (in_call && lexer.accept("(")) return parse_group(lexer, Term::Kind::kList, ")");
  if (lexer.accept("[")) {
    Term address = parse_scalar(lexer);
    address.kind = Term::Kind::kAddress;
    lexer.expect("]");
    lexer.accept(".unified");
    return address;
  }
  Term term = parse_scalar(lexer);
  if (!lexer.accept("|")) return term;
  return {.kind = Term::Kind::kPair, .parts = {term, parse_scalar(lexer)}};
}

bool at_declaration(const Lexer& lexer) {
  return lexer.at(kDotted) && (lexer.at(".align") || find_space(lexer.peek().text.substr(1)));
}

std::vector<Declaration> parse_declarations(Lexer& lexer) {
  const Declaration common = parse_qualifiers(lexer);
  std::vector<Declaration> result;
  do {
    Declaration declared = parse_declarator(lexer, common);
    if (declared.registers > 0 && declared.space != Space::kRegister) {
      add_numbered(lexer, std::move(declared), result);
    } else {
      result.push_back(std::move(declared));
    }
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

bool skip_attribute(Lexer& lexer) {
  if (!lexer.accept(".attribute")) return false;
  lexer.expect("(");
  for (int depth = 1; depth > 0; lexer.next()) depth += lexer.at("(") - lexer.at(")");
  return true;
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
