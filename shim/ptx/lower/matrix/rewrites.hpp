#pragma once

#include <string_view>

#include "ptx/lower/emitter.hpp"

// The replacements that matrix.cpp's table names.
namespace gpushim::ptx::matrix {

inline constexpr std::string_view kUnknownForm = "the manual has no such shape and types";
// What the user is told is slow.
inline constexpr std::string_view kSlowProduct = "mma";

inline constexpr Needs kMatrixLoad = {75, {6, 5}};
void load_matrix(const Instruction& in, Emitter& out);
void store_matrix(const Instruction& in, Emitter& out);
void transpose_matrix(const Instruction& in, Emitter& out);

// Dense or sparse.
void multiply(const Instruction& in, Emitter& out);
// The f16 m8n8k4, which is four products of eight lanes each.
void multiply_quad_pairs(const Instruction& in, Emitter& out);

// wmma.load, wmma.store and wmma.mma.
void replace_wmma(const Instruction& in, Emitter& out);

// How many sequences a function may have in place. They run faster than calls, but the time that
// ptxas takes grows faster than their number.
inline constexpr int kMostInPlace = 32;

// If the code has more mma than that, replaces this one by a call of a function that the module has
// once. Otherwise, and inside that function, returns false: the caller then writes the sequence.
bool call_shared_copy(const Instruction& in, int most_in_place, Emitter& out);

}  // namespace gpushim::ptx::matrix
