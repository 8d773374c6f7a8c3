#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/result.hpp"
#include "ptx/header.hpp"

namespace gpushim::ptx {

using SymbolId = std::uint32_t;

struct Parameter {
  std::string_view name;
  std::string_view type;  // "u64"; "b8" for a structure
  std::uint64_t size = 0;
  std::uint64_t alignment = 0;
  std::uint64_t offset = 0;
};

// One declaration or definition at module scope.
struct Item {
  std::string_view head;  // a function's text before its body; otherwise the whole statement
  std::string_view body;  // with its braces
};

// A kernel, a device function or a module variable.
struct Symbol {
  enum class Kind : std::uint8_t { kKernel, kFunction, kVariable };

  std::string_view name;
  Kind kind = Kind::kVariable;
  bool exported = false;  // .visible, .weak or .common
  bool defined = false;   // false if it is only declared, as .extern ones are
  bool managed = false;
  bool address_taken = false;     // a function or kernel that is named other than in a call
  bool calls_indirectly = false;  // these five describe a function's own body
  bool stores = false;            // outside its stack
  bool has_state = false;         // it declares a .global variable
  bool meets = false;             // it has a warp-level instruction or a barrier
  bool polls = false;             // it has an instruction that a wait can be made of

  std::string_view space;             // of a variable: "global", "const", "shared"
  std::uint64_t size = 0;             // of a variable; 0 if its declaration leaves that open
  std::vector<Parameter> parameters;  // of a kernel
  std::vector<Item> items;
  std::vector<SymbolId> references;  // sorted

  // A function's body, or nothing.
  std::string_view body() const;
};

// The structure of a PTX module. Every view points into the text that was read.
struct Module {
  Header header;
  bool is_debug = false;                         // built with -G
  std::vector<std::string_view> target_options;  // such as "texmode_independent"
  std::vector<std::string_view> directives;      // .address_size, .file and .pragma
  std::vector<Symbol> symbols;                   // in order of first declaration
  std::vector<SymbolId> kernels;                 // those that the module defines
  std::vector<SymbolId> variables;
  std::unordered_map<std::string_view, SymbolId> ids;

  std::optional<SymbolId> id_of(std::string_view name) const;
  // Null if the module defines no such kernel.
  const Symbol* kernel(std::string_view name) const;
};

// `text` must outlive the result. It ends at its first NUL, as it does for the driver.
Result<Module> read_module(std::string_view text);

}  // namespace gpushim::ptx
