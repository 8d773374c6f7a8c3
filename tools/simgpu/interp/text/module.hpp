#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "interp/text/syntax.hpp"

// The outline of PTX modules: their variables and functions, with the bodies left as text.
namespace simgpu::interp {

struct Unit;

enum class Linkage { kInternal, kExtern, kWeak, kVisible };

struct Variable {
  Declaration declaration;
  const Unit* unit = nullptr;
  u64 address = 0;  // of a .global or .const variable, once it is placed
};

struct Function {
  std::string_view name;
  const Unit* unit = nullptr;
  bool is_kernel = false;
  bool defined = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  unsigned max_threads = 0;
  std::array<unsigned, 3> required_block{};
  bool needs_cluster = false;
  Lexer body;  // just after the opening brace
  u64 address = 0;
  u64 local_bytes = 0;
  // The .shared, .global and .const variables that the body declares.
  std::vector<Variable*> variables;
  // The module's symbols that the body names, in order of first mention.
  std::vector<std::string_view> mentions;
};

struct Symbol {
  Linkage linkage = Linkage::kInternal;
  Variable* variable = nullptr;
  Function* function = nullptr;
};

struct Unit {
  std::string text;
  int target_sm = 0;
  std::deque<Variable> variables;
  std::deque<Function> functions;
  std::unordered_map<std::string_view, Symbol> symbols;
};

// Fills `unit` from its text. Throws BadPtx.
void parse_unit(Unit& unit);
// Points each unit's external and weak symbols at the one definition. Throws BadPtx.
void link_units(std::deque<Unit>& units);

}  // namespace simgpu::interp
