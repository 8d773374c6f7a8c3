#include "sass/forms/table.hpp"

#include <algorithm>

#include "ptx/words.hpp"

namespace gpushim::sass {

// Like all of the shim's globals, these are never destroyed.
const std::vector<Form>& all_forms() {
  static const auto& forms = *[] {
    auto* rows = new std::vector<Form>;
    using enum ptx::Family;
    const std::pair<Forms, ptx::Family> tables[] = {
        {integer_forms(), kLiftedIntegers},
        {bit_forms(), kLiftedIntegers},
        {float_forms(), kLiftedFloats},
        {half_forms(), kLiftedHalves},
        {conversion_forms(), kLiftedConversions},
        {memory_forms(), kLiftedMemory},
        {warp_forms(), kLiftedWarps},
        {matrix_forms(), kLiftedMatrices},
        {system_forms(), kLiftedIntegers},
        {asynchronous_forms(), kLiftedCopies},
        {maxwell_sum_forms(), kLiftedMaxwell},
        {maxwell_product_forms(), kLiftedMaxwell},
        {maxwell_bit_forms(), kLiftedMaxwell},
        {maxwell_comparison_forms(), kLiftedMaxwell},
    };
    for (const auto& [table, family] : tables) {
      for (const Form& form : table) rows->emplace_back(form).family = family;
    }
    return rows;
  }();
  return forms;
}

const Form* form_of(const Instruction& instruction, int sm) {
  static const auto& by_opcode = *[] {
    auto* rows = new std::multimap<std::string_view, const Form*>;
    for (const Form& form : all_forms()) {
      for (const std::string_view opcode : split(form.opcodes, '|')) rows->emplace(opcode, &form);
    }
    return rows;
  }();
  const std::string_view modifiers = instruction.name.substr(instruction.opcode().size());
  // MOV32I and HADD2_32I only have room for a longer immediate.
  std::string_view opcode = instruction.opcode();
  if (opcode.ends_with("32I")) opcode.remove_suffix(opcode.ends_with("_32I") ? 4 : 3);
  const auto [first, last] = by_opcode.equal_range(opcode);
  const bool has_own = is_before_volta(sm) && std::any_of(first, last, [](auto row) {
                         return row.second->is_before_volta;
                       });
  for (auto row = first; row != last; ++row) {
    if (row->second->is_before_volta != has_own) continue;
    const auto is_unknown = [&](auto one) { return !ptx::one_of(one, row->second->modifiers); };
    if (!ptx::any_piece(modifiers, '.', is_unknown)) return row->second;
  }
  return nullptr;
}

bool needs_kernel(const Instruction& instruction, int sm) {
  // Volta's subroutines start with `@!PT SHFL`, which never runs.
  if (instruction.is_idle || (instruction.guard.reg == kTrue && instruction.guard.inverted))
    return false;
  const Form* form = form_of(instruction, sm);
  return form == nullptr || form->needs_kernel;
}

void lift_instruction(Step& step) {
  if (step.instruction.is_idle) return;
  if (step.instruction.name.empty()) return step.refuse("nvdisasm's listing of it is damaged");
  if (step.b.is(step.guard, 0)) return;
  const Form* form = form_of(step.instruction, step.sm);
  if (form == nullptr) return step.refuse("lifting does not know this instruction");
  step.b.program.families |= bit_of(form->family);
  form->lift(step);
  step.finish();
}

}  // namespace gpushim::sass
