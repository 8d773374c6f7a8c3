#include <algorithm>

#include "operation.hpp"

namespace gpushim::cases {
namespace {

const Type kWord{32};

std::int64_t field(u64 word, int index, int bits, bool is_signed) {
  const u64 value = word >> (index * bits) & ones(bits);
  return is_signed ? sign_extended(value, bits) : static_cast<std::int64_t>(value);
}

Operation dot_product(std::string_view target, const Opcode& opcode) {
  Operation operation = plain_operation(target, opcode, kWord, {kWord, kWord, kWord});
  const int terms = opcode.name() == "dp4a" ? 4 : 2, first = opcode.has("hi") ? 2 : 0;
  const bool signed_a = opcode.from_end(1) == "s32", signed_b = opcode.from_end(0) == "s32";
  operation.model = [=](const Row& row, int) {
    u64 total = row[2];
    for (int i = 0; i < terms; ++i) {
      total += field(row[0], i, 32 / terms, signed_a) * field(row[1], first + i, 8, signed_b);
    }
    return Expected{total & ones(32)};
  };
  return operation;
}

Operation add_min_max(std::string_view target, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  Operation operation = plain_operation(target, opcode, type, {type, type});
  operation.model = [=, name = opcode.name(), relu = opcode.has("relu")](const Row& row, int) {
    const std::int64_t a = type.value(row[0]), b = type.value(row[1]);
    const std::int64_t value = name == "add"   ? a + b
                               : name == "min" ? std::min(a, b)
                                               : std::max(a, b);
    return Expected{relu && value < 0 ? 0 : value & ones(type.bits)};
  };
  return operation;
}

// bmsk and szext, whose positions and widths clamp or wrap at 32.
Operation bit_field(std::string_view target, const Opcode& opcode) {
  Operation operation = plain_operation(target, opcode, kWord, {kWord, kWord});
  const bool mask = opcode.name() == "bmsk", is_signed = opcode.has("s32");
  operation.model = [=, clamp = opcode.has("clamp")](const Row& row, int) -> Expected {
    const auto limited = [&](u64 n) -> int { return clamp ? std::min<u64>(n, 32) : n % 32; };
    const int width = limited(row[1]);
    if (width == 0) return {0};
    if (mask) return {ones(width) << limited(row[0]) & ones(32)};
    return {field(row[0], 0, width, is_signed) & ones(32)};
  };
  operation.trap = [=](Random& random, unsigned index) {
    return Row{mask ? index / 45 : random() & ones(32), index % 45};
  };
  return operation;
}

Operation lookup(std::string_view target, const Opcode& opcode, unsigned table, bool sink) {
  Operation operation{
      fmt::format("{} {}{}", opcode.text(), hex(table), sink ? " into the sink" : ""),
      std::string(target),
      fmt::format("{}{}, %a, %b, %c, {}, %q;", opcode.text(), sink ? " _|%x" : " %x|%y", table),
      sink ? std::vector<Type>{{1}} : std::vector<Type>{kWord, {1}},
      {kWord, kWord, kWord, {1}}};
  operation.model = [=, both = opcode.has("and")](const Row& row, int element) -> Expected {
    u64 value = 0;
    for (int bit = 0; bit < 32; ++bit) {
      const u64 entry = (row[0] >> bit & 1) * 4 + (row[1] >> bit & 1) * 2 + (row[2] >> bit & 1);
      value |= u64{table >> entry & 1} << bit;
    }
    if (element == 0 && !sink) return {value};
    return {both ? value != 0 && row[3] != 0 : value != 0 || row[3] != 0};
  };
  return operation;
}

Operation pack(std::string_view target, const Opcode& opcode) {
  const bool keeps = opcode.has("b32");
  const Type narrow = Type::named(opcode.from_end(keeps ? 2 : 1));
  Operation operation = plain_operation(target, opcode, kWord, std::vector(keeps ? 3 : 2, kWord));
  operation.model = [=](const Row& row, int) {
    const std::int64_t highest = ones(narrow.bits - narrow.is_signed);
    const std::int64_t lowest = narrow.is_signed ? -highest - 1 : 0;
    u64 packed = row[2];
    for (const u64 source : {row[0], row[1]}) {
      const std::int64_t clamped = std::clamp(sign_extended(source, 32), lowest, highest);
      packed = packed << narrow.bits | (clamped & ones(narrow.bits));
    }
    return Expected{packed & ones(32)};
  };
  return operation;
}

}  // namespace

Recipes integers() {
  const std::pair<Forms, Operation (*)(std::string_view, const Opcode&)> table[] = {
      {{"61", "<dp4a|dp2a.lo|dp2a.hi>.<u32|s32>.<u32|s32>"}, dot_product},
      {{"90", "<add|min|max>.<u16x2|s16x2>"}, add_min_max},
      {{"90", "<min|max>.relu.<s32|s16x2>"}, add_min_max},
      {{"70", "bmsk.<clamp|wrap>.b32"}, bit_field},
      {{"70", "szext.<clamp|wrap>.<u32|s32>"}, bit_field},
      {{"72", "cvt.pack.sat.<u|s><16.s32|8.s32.b32>"}, pack},
      {{"75", "cvt.pack.sat.<u|s><2|4>.s32.b32"}, pack},
  };
  Recipes recipes;
  for (const auto& row : table) {
    for_each_form({row.first}, [&](auto target, const Opcode& opcode) {
      recipes.push_back(recipe_of(row.second(target, opcode)));
    });
  }
  for_each_form({{"70", "lop3.<and|or>.b32"}}, [&](auto target, const Opcode& opcode) {
    recipes.push_back(recipe_of(lookup(target, opcode, 0x40, false)));
    recipes.push_back(recipe_of(lookup(target, opcode, 0xca, false)));
    recipes.push_back(recipe_of(lookup(target, opcode, 0x80, true)));
  });
  return recipes;
}

}  // namespace gpushim::cases
