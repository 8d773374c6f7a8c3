#pragma once

#include "interp/text/lexer.hpp"
#include "interp/types.hpp"

// PTX's numbers and constant expressions.
namespace simgpu::interp {

struct Literal {
  enum class Kind { kSigned, kUnsigned, kFloat32, kFloat64 };
  Kind kind = Kind::kSigned;
  u64 bits = 0;

  bool is_integer() const { return kind == Kind::kSigned || kind == Kind::kUnsigned; }
  // Its bits as an operand of `type`.
  u64 as(const Type& type) const;
};

Literal parse_constant(Lexer& lexer);
// The N of name<N>, or nothing.
std::optional<unsigned> parse_count(Lexer& lexer);

}  // namespace simgpu::interp
