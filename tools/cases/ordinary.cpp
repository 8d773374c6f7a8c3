#include <bit>
#include <cmath>

#include "operation.hpp"

namespace gpushim::cases {
namespace {

Operation division_or_root(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named("f32");
  const bool is_root = opcode.name() == "sqrt";
  Operation operation = plain_operation(target, opcode, type, std::vector(is_root ? 1 : 2, type));
  // A Real has over twice the bits, so rounding to it first changes nothing.
  operation.model = [=, finish = Finish(opcode)](const Row& row, int) {
    const Real a = type.value(row[0]);
    return finish.result(*type.format, is_root ? std::sqrt(a) : a / type.value(row[1]));
  };
  return operation;
}

Operation wide_product(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named("u64");
  Operation operation = plain_operation(target, opcode, type, {type, type, type});
  operation.model = [shift = opcode.has("hi") ? 64 : 0](const Row& row, int) {
    return Expected{static_cast<u64>(__uint128_t{row[0]} * row[1] >> shift) + row[2]};
  };
  return operation;
}

Operation bit_count(std::string_view target, const Opcode& opcode) {
  Operation operation = plain_operation(target, opcode, Type::named("u32"), {Type::named("u64")});
  operation.model = [all = opcode.name() == "popc"](const Row& row, int) {
    return Expected{static_cast<u64>(all ? std::popcount(row[0]) : std::countl_zero(row[0]))};
  };
  return operation;
}

}  // namespace

Recipes ordinary() {
  const std::pair<Forms, Operation (*)(std::string_view, const Opcode&)> table[] = {
      {{"50", "<div|sqrt>.rn.f32"}, division_or_root},
      {{"50", "mad.<lo|hi>.u64"}, wide_product},
      {{"50", "<popc|clz>.b64"}, bit_count},
  };
  Recipes recipes;
  for (const auto& row : table) {
    for_each_form({row.first}, [&](auto target, const Opcode& opcode) {
      recipes.push_back(recipe_of(row.second(target, opcode)));
    });
  }
  return recipes;
}

}  // namespace gpushim::cases
