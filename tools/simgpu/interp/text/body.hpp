#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "interp/text/module.hpp"

// A function's body as statements and scopes.
namespace simgpu::interp {

struct Scope {
  const Scope* parent = nullptr;
  std::unordered_map<std::string_view, Declaration> names;
  std::unordered_map<std::string_view, Declaration> ranges;  // %r<9>, by its prefix
  std::unordered_map<std::string_view, u32> labels;          // to the next statement's index
  std::unordered_map<std::string_view, std::vector<std::string>> branch_targets;
};

struct Statement {
  const Scope* scope = nullptr;
  unsigned line = 0;
  std::string_view text;
  std::optional<Term> guard;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;  // without their dots
  std::vector<Term> operands;
  std::string syntax_error;
};

struct Body {
  std::deque<Scope> scopes;           // the first holds the parameters
  std::vector<Statement> statements;  // the last is a ret
};

// Throws BadPtx, except for an instruction's operands.
Body parse_body(const Function& function);

}  // namespace simgpu::interp
