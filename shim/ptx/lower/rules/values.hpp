#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/lower/emitter.hpp"

// Short sequences that several families need. Each returns the register that holds its result.
namespace gpushim::ptx {

// The low and the high half of a packed operand of `bits` bits.
std::array<std::string, 2> unpack(Emitter& out, std::string_view packed, int bits = 32);

// A value of `type` (f16, bf16 or f32) as an f32, which is exact.
std::string widen(Emitter& out, std::string_view value, std::string_view type);

// An f16 or f32 with subnormals turned into zeros of the same sign, if `in` has .ftz.
std::string flush_if_asked(Emitter& out, const Instruction& in, std::string_view value,
                           std::string_view type);

// An f32 with everything negative turned into +0. NaN stays.
std::string rectify(Emitter& out, std::string_view value);

// The f32 result of "`name`.rounding.`types` `sources`", rounded to odd: rounding that again to a
// narrower type gives what a single rounding would have.
std::string round_to_odd(Emitter& out, std::string_view name, std::string_view types,
                         const std::vector<std::string>& sources);

// The two sides of the destination "d|p". One that is absent or "_" becomes a scratch register,
// of `first_kind` for the first and a predicate for the second.
std::array<std::string, 2> two_destinations(Emitter& out, char first_kind);

// "f16" for "f16x2".
std::string_view element_type(std::string_view type);

// Rules: an instruction on a packed pair as two on its halves; an instruction as nothing.
void split_pair(const Instruction& in, Emitter& out);
void drop(const Instruction& in, Emitter& out);

}  // namespace gpushim::ptx
