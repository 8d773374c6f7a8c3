#pragma once

#include "blas/kernels/writer.hpp"

// Elements: where they are, and between their stored bits and their values. sm_50 converts only
// f16, so bf16 and fp8 are done in integer arithmetic.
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

// For `width` neighbouring elements, which are packed as in memory if there are several. All zero.
Values registers_for(Writer& out, Type type, int width);
void load_if(Writer& out, const Value& condition, const Values& registers, Type type, int width,
             const Value& address, bool read_only);
// Of elements of one or two bytes, enough to fill whole words.
Values pack(Writer& out, const Values& elements, Type type);
// Two words of f16 for each word of fp8.
Values fp8_as_halves(Writer& out, const Values& words, Type type);

// Gives integers in 16 bits.
Values decode_all(Writer& out, const Values& registers, Type stored, int width, Type arithmetic);
Value decode(Writer& out, const Value& bits, Type stored, Type arithmetic);
// Rounds to nearest, ties to even. fp8 and int8 saturate, as cuBLASLt's do.
Value encode(Writer& out, const Value& value, Type arithmetic, Type stored);

}  // namespace gpushim::blas
