#pragma once

#include "blas/kernels/writer.hpp"

// One element: where it is, and between its stored bits and its value. sm_50 converts only f16, so
// bf16 and fp8 are done in integer arithmetic.
namespace gpushim::blas {

// 64-bit values.
struct Position {
  Value row, column, batch;
};

// `matrix` is the offset of a Matrix in the kernel's parameter.
Value address_of(Writer& out, std::size_t matrix, const Position& position);

// The size of the register that holds an element's stored bits.
int register_bits(Type type);
std::string load_opcode(Type type, bool read_only = false);
void store(Writer& out, Type type, const Value& address, const Value& bits);

Value decode(Writer& out, const Value& bits, Type stored, Type arithmetic);
// Rounds to nearest, ties to even. fp8 and int8 saturate, as cuBLASLt's do.
Value encode(Writer& out, const Value& value, Type arithmetic, Type stored);

}  // namespace gpushim::blas
