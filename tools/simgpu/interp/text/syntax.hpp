#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "interp/text/constant.hpp"

// The pieces of PTX that appear both inside and outside functions.
namespace simgpu::interp {

// An operand as written.
struct Term {
  enum class Kind { kLiteral, kName, kAddress, kVector, kList, kPair };
  Kind kind = Kind::kLiteral;
  std::string_view name;      // also an address's base
  std::string_view selector;  // the x of %tid.x, the b0 of a video operand
  Literal literal;            // also the offset that is added to a name
  bool negated = false;       // by ! or -
  bool indexed = false;       // name[index + literal]
  std::string_view index;     // a register, or nothing
  std::vector<Term> parts;    // of {a, b}, (a, b) or a|b
};

// One element of a variable's initialiser.
struct Initial {
  Literal literal;
  std::string_view symbol;  // whose address is added
  u64 mask = ~u64{0};       // picks one byte of the address, as in 0xff00(name)
};

struct Declaration {
  Space space = Space::kRegister;
  Type type;
  unsigned vector = 1;
  u64 alignment = 1;
  std::string_view name;
  u64 elements = 1;        // 0 for name[]
  unsigned registers = 0;  // the N of name<N>
  std::vector<Initial> initials;
  const char* position = nullptr;  // in the text
  // Holds the name of one of the variables in memory that name<N> declares.
  std::shared_ptr<const std::string> numbered_name;

  u64 bytes() const { return elements * vector * type.bytes(); }
};

// Parentheses make a list in a call, and a constant expression elsewhere.
Term parse_term(Lexer& lexer, bool in_call);
bool at_declaration(const Lexer& lexer);
// From the state space to the semicolon.
std::vector<Declaration> parse_declarations(Lexer& lexer);
// A parenthesised list, or nothing.
std::vector<Declaration> parse_parameters(Lexer& lexer);
// Skips .attribute(...), if it is next.
bool skip_attribute(Lexer& lexer);
// Skips one .loc, .file, .pragma or .section, if it is next.
bool skip_annotation(Lexer& lexer);

}  // namespace simgpu::interp
