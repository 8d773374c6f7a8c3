#pragma once

#include <array>
#include <span>

#include "sass/forms/step.hpp"

namespace gpushim::sass {

// A row of the table. An instruction is lifted only if a row has its opcode and all its modifiers.
struct Form {
  std::string_view opcodes;    // "IADD3|UIADD3": the uniform datapath computes the same
  std::string_view modifiers;  // "FTZ|SAT"
  void (*lift)(Step& in);
  bool needs_kernel = false;  // so a function cannot hold it
  // Before Volta, an opcode that has such a row has no others.
  bool is_before_volta = false;
  ptx::Family family{};  // all_forms() fills it in
};

constexpr Form before_volta(Form form) {
  form.is_before_volta = true;
  return form;
}

using Forms = std::span<const Form>;

Forms integer_forms();
Forms bit_forms();
Forms float_forms();
Forms half_forms();
Forms conversion_forms();
Forms memory_forms();
Forms warp_forms();
Forms matrix_forms();
Forms system_forms();
Forms asynchronous_forms();
Forms maxwell_sum_forms();
Forms maxwell_product_forms();
Forms maxwell_bit_forms();
Forms maxwell_comparison_forms();

// How a comparison is joined with a predicate: by its .AND, .OR or .XOR.
inline Id joined(Step& in, Id result, Id other) {
  in.require(in.has("AND|OR|XOR"));
  if (in.has("AND")) return in.b.both(result, other);
  return in.has("OR") ? in.b.either(result, other) : in.b.differ(result, other);
}

// ".rn", unless a modifier names another.
inline std::string rounding_of(const Step& in) {
  return in.has("RM|RP|RZ") ? "." + lower_case(in.which("RM|RP|RZ")) : ".rn";
}

// ".ftz" if the instruction has FTZ, and so on.
inline std::string passed_on(const Step& in, std::string_view modifier) {
  return in.has(modifier) ? "." + lower_case(in.which(modifier)) : "";
}

// Of integers, as a Relation.
inline int relation_of(Step& in) {
  in.require(in.has("LT|LE|GT|GE|EQ|NE"));
  return (in.has("LT|LE|NE") ? kLess : 0) | (in.has("LE|GE|EQ") ? kEqual : 0) |
         (in.has("GT|GE|NE") ? kGreater : 0);
}

// Both results of ISETP and its kin, each joined with `other`.
inline void write_both_ways(Step& in, std::array<Register, 2> targets, Id result, Id other) {
  in.write(targets[0], joined(in, result, other));
  if (targets[1] != kTrue) in.write(targets[1], joined(in, in.b.invert(result), other));
}

// A function of three inputs, given by its value for 0xf0, 0xcc and 0xaa.
Id logic(Builder& b, std::uint32_t bits, const std::array<Id, 3>& inputs);

inline constexpr std::string_view kFloatRelations =
    "EQ|NE|LT|LE|GT|GE|EQU|NEU|LTU|LEU|GTU|GEU|NUM|NAN";

// `value` with the operand's bars and minus sign. `type` is PTX's, such as "f16x2".
Id with_sign(Builder& b, const Operand& operand, Id value, std::string_view type);
// The next operand. With XORSIGN its bars are part of the instruction, and are taken off.
Operand signed_operand(Step& in, std::string_view allowed);
// The next operand, an f32 or an f64.
Id float_operand(Step& in, Type type);
// Of the next two operands.
Id float_comparison(Step& in);
// Which of two numbers FMNMX or HMNMX2 picks, by the predicate that follows.
Id float_extreme(Step& in, std::string_view type, const std::vector<Id>& sides);
// The next operand, which has one f16.
Id half_operand(Step& in);

}  // namespace gpushim::sass
