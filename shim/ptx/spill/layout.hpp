#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ptx/declaration.hpp"
#include "ptx/module.hpp"

// Where each of a kernel's shared variables lies, once all are in one array.
namespace gpushim::ptx {

struct DeclaredVariable {
  Qualifiers qualifiers;
  std::string_view name;
  std::uint64_t size = 0;  // 0 for dynamic shared memory

  std::uint64_t alignment() const;
};

// Those of one statement, such as ".shared .b32 a[4], b;". Empty if it declares none.
std::vector<DeclaredVariable> variables_in(std::string_view statement);

struct SharedLayout {
  // By the place of the name in its declaration, since functions may use the same name.
  std::unordered_map<const char*, std::uint64_t> offsets;
  std::uint64_t static_bytes = 0;
  std::uint64_t dynamic_offset = 0;
  std::uint64_t alignment = 1;
};

// `symbols` are a kernel and all that it references.
SharedLayout lay_out_shared(const Module& module, std::span<const SymbolId> symbols);

}  // namespace gpushim::ptx
