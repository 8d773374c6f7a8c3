#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "interp/names.hpp"
#include "interp/warp.hpp"

namespace simgpu::interp {

// Turns one statement into an instruction. A rule takes the modifiers and operands that it
// understands, in order; if any is left over, or a method throws BadPtx, the instruction is
// unknown. Lists of modifiers are written with spaces between them: "lo hi wide".
class Decoder {
 public:
  Decoder(Names& names, const Statement& statement, Instruction& instruction);

  std::string_view opcode() const { return statement_.opcode; }
  int sm() const { return names_.sm(); }
  // The opcode with all its modifiers.
  std::string form() const;
  bool has(std::string_view choices) const;
  // Takes the first modifier that is among `choices`, and gives its position there.
  std::optional<unsigned> choose(std::string_view choices);
  unsigned require(std::string_view choices);
  bool take(std::string_view choices) { return choose(choices).has_value(); }
  Type type(std::string_view choices);
  Space space(std::string_view choices);
  unsigned vector_size();
  std::optional<Rounding> rounding(std::string_view choices = "rn rz rm rp");
  void check(bool condition, std::string_view otherwise) const;

  std::size_t operands_left() const { return statement_.operands.size() - next_operand_; }
  const Term& peek(std::size_t ahead = 0) const;
  const Term& next();
  Operand source(const Type& type = kB32) { return source(next(), type); }
  Operand source(const Term& term, const Type& type);
  Operand destination() { return destination(next()); }
  Operand destination(const Term& term);
  // `d` or `d|p`; a missing p is a sink.
  std::pair<Operand, Operand> destination_pair();
  // {a, b}, a vector register or one scalar. A 128-bit value gives two operands.
  std::vector<Operand> sources(const Type& type, unsigned count);
  std::vector<Operand> destinations(const Type& type, unsigned count);
  Address address(Space space);
  u64 immediate();
  Operand constant(u64 value) { return names_.constant(value); }
  const Meaning& meaning(const Term& term);
  u32 label(std::string_view name) const;
  std::vector<u32> branch_targets(std::string_view name) const;

  Instruction& instruction() { return instruction_; }
  void emit(std::function<void(Warp&)> run);
  void emit(Collective collective);
  void emit_nothing();
  // The instruction `d, a, ...`, with a source of each type, where d = function(a, ...).
  template <typename Function, typename... Types>
  void compute(const Function& function, const Types&... types) {
    const Operand result = destination();
    const std::array<Operand, sizeof...(types)> inputs{source(types)...};
    compute_from(function, result, inputs, std::index_sequence_for<Types...>{});
  }
  // Runs what was emitted under the host's rounding mode of that name.
  void use_host_rounding(Rounding rounding);
  // Fills the high half of 128-bit registers that were written as a narrower `type`.
  void extend_destinations(const Type& type);
  void finish();
  // Adds the registers that were taken, as those of instruction number `index`.
  void add_uses(u32 index, std::vector<Use>& uses) const;

 private:
  template <typename Function, std::size_t... kIndex>
  void compute_from(const Function& function, Operand result,
                    std::array<Operand, sizeof...(kIndex)> inputs, std::index_sequence<kIndex...>) {
    check((!inputs[kIndex].negated && ...), "an operand cannot be negated here");
    emit([=](Warp& warp) { warp.compute(result, function, inputs[kIndex]...); });
  }
  Operand named(const Term& term);
  // name + literal, or the address of name[index + literal].
  Operand displaced(const Term& term);
  std::vector<Operand> operand_list(const Type& type, unsigned count, bool written);

  Names& names_;
  const Statement& statement_;
  Instruction& instruction_;
  std::vector<std::string_view> modifiers_;
  std::size_t next_operand_ = 0;
  // By where each name stands in the text.
  std::map<const char*, const Meaning*> registers_;
  std::vector<const char*> destinations_;
  std::vector<std::function<void(Warp&)>> preludes_;  // work out operands for the instruction
};

// Where a parameter or an argument of this meaning lies.
Place place_of(const Meaning& meaning);

}  // namespace simgpu::interp
