#pragma once

#include <span>
#include <string>

#include "ptx/instruction.hpp"

// What a spilled kernel does in place of an instruction whose address may not be real. Each result
// is a scope of its own, and uses the registers of BlockMemory::find_slab().
namespace gpushim::ptx {

// An instruction, and its operand that is an address.
struct SpilledAccess {
  Instruction in;
  std::string guard;  // "%p", "!%p" or nothing
  std::size_t slot = 0;
  std::string base;   // a register or a number
  int base_bits = 0;  // 0 for a number
  std::string rest;   // "+8", "+-4" or nothing
};

// A .const variable whose values are those of another module's.
struct BorrowedConstant {
  std::string_view name;
  std::uint64_t size = 0;
  std::string address;  // its entry in the table
};

// ld, st, atom and red, with a shared address or a generic one.
std::string spill_access(const SpilledAccess& access);
// ldmatrix and stmatrix.
std::string spill_matrix_move(const SpilledAccess& access);
// ld.const, cvta.const and cvta.to.const.
std::string borrow_constant(const SpilledAccess& access, std::span<const BorrowedConstant> all);

}  // namespace gpushim::ptx
