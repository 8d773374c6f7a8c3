#include <algorithm>
#include <cmath>

#include "operation.hpp"
#include "scenario.hpp"

namespace gpushim::cases {
namespace {

// The element that an atomic leaves in memory. Global f32 sums flush subnormal numbers.
using Update = std::function<Expected(u64 old, u64 operand)>;

Update update_of(const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  const std::string_view action = opcode.which("add min max exch");
  const Finish finish(Opcode(opcode.has("f32") ? "add.ftz" : "add"));
  return [=](u64 old, u64 operand) -> Expected {
    if (action == "exch") return {operand};
    if (!type.format) return {(old + operand) & ones(type.bits)};
    const Real a = finish.source(type, old), b = finish.source(type, operand);
    return finish.result(*type.format,
                         action == "add" ? sum(a, b) : extremum(action == "max", a, b));
  };
}

// The arithmetic, on as many values as any other operation gets.
Operation values(std::string_view target, const Opcode& opcode) {
  Type type = Type::named(opcode.from_end(0));
  std::string operand = "%b", unpack;
  if (opcode.has("v2")) {
    type.elements = 2;
    operand = register_names(type.bits, {0, 1});
    unpack = fmt::format("mov.b{} {}, %b;", type.register_bits(), operand);
  }
  const std::string width = fmt::format(".global.b{}", type.register_bits());
  return {opcode.text() + " values",
          std::string(target),
          fmt::format("st{} [%cell], %a;{}{} [%cell], {}; ld.volatile{} %x, [%cell];", width,
                      unpack, opcode.text(), operand, width),
          {type},
          {type, type},
          [update = update_of(opcode)](const Row& row, int) { return update(row[0], row[1]); }};
}

// Clearing the top bit of every exponent leaves no NaN, whose payload would be open.
void make_finite(Thread& thread) {
  constexpr u64 kKept = 0xbfffbfffbfffbfff;
  for (int at = 0; at < 64; at += 8)
    thread.memory.write(at, 64, thread.memory.read(at, 64) & kKept);
  for (const int bits : {16, 32, 64}) {
    for (int i = 0; i < register_count(bits); ++i) thread.set(bits, i, thread.get(bits, i) & kKept);
  }
}

// Each thread on its own memory: once into the operands' registers, rotated, and once at the next
// address into other registers, where there are enough.
Scenario uncontended(Scenario scenario, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  const int bits = type.register_bits(), count = opcode.vector_size(), size = count * bits / 8;
  const bool returns = opcode.name() == "atom", hinted = opcode.has("L2::cache_hint");
  std::vector<int> operands, rotated, others;
  for (int i = 0; i < count; ++i) {
    operands.push_back(i);
    rotated.push_back((i + 1) % count);
    others.push_back((i + count) % register_count(bits));
  }
  const auto statement = [&](std::string_view guard, const std::vector<int>& results, int offset) {
    return fmt::format("{}{} {}[{}+{}], {}{}", guard, opcode.text(),
                       returns ? register_names(bits, results) + ", " : "", own_address(opcode),
                       offset, register_names(bits, operands), hinted ? ", %wide;\n" : ";\n");
  };
  scenario.text =
      fmt::format("{}{}{}", hinted ? "createpolicy.fractional.L2::evict_first.b64 %wide;\n" : "",
                  statement("@%p0 ", rotated, 0), statement("@!%p1 ", others, size));
  scenario.prepare = each_thread(make_finite);
  scenario.model = each_thread([=, update = update_of(opcode)](Thread& thread) {
    const auto apply = [&](const std::vector<int>& results, int offset) {
      const Thread before = thread;
      for (int i = 0; i < count; ++i) {
        if (returns) thread.set(bits, results[i], before.memory.read(offset, bits));
        for (int element = 0; element < type.elements; ++element, offset += type.bits / 8) {
          const u64 operand = before.get(bits, i) >> (element * type.bits) & ones(type.bits);
          const u64 old = before.memory.read(offset, type.bits);
          thread.memory.write(offset, type.bits, update(old, operand).bits);
        }
      }
    };
    if (thread.p[0]) apply(rotated, 0);
    if (!thread.p[1]) apply(others, size);
  });
  if (opcode.has("sys")) scenario.lowest_sm = 60;
  return scenario;
}

// Sets %wide to the first thread's memory, plus `size` for odd threads.
std::string contended_address(const Opcode& opcode, int size) {
  return fmt::format(
      "sub.u64 %wide, {}, %own; add.u64 %wide, %wide, %base;\n"
      "and.b32 %word, %thread, 1; mad.wide.u32 %wide, %word, {}, %wide;\n",
      own_address(opcode) == "%generic" ? "%generic" : "%own", size);
}

// Even threads add 1 to one place, and odd threads to its neighbour. Each sees another count.
Scenario contended(Scenario scenario, const Opcode& opcode) {
  const Type type = Type::named(opcode.from_end(0));
  const int bits = type.register_bits();
  const auto number = [=](unsigned n) {
    const u64 element = type.format->encode(n);
    return type.elements == 2 ? element << type.bits | element : element;
  };
  const std::string value = register_names(bits, {0});
  scenario.name += " under contention";
  scenario.text = fmt::format("{}{} {}, [%wide], {};", contended_address(opcode, bits / 8),
                              opcode.text(), value, value);
  scenario.prepare = each_thread([=](Thread& thread) {
    thread.set(bits, 0, number(1));
    std::fill_n(thread.memory.bytes.begin(), 2 * bits / 8, 0);
  });
  scenario.model = [=](Block& block) {
    for (unsigned t = 0; t < kThreads; ++t) block[t].set(bits, 0, number(t / 2));
    for (const int offset : {0, bits / 8})
      block[0].memory.write(offset, bits, number(kThreads / 2));
  };
  // Threads may come in any order, and in another one for each element of a pair.
  scenario.normalise = [=](Block& block) {
    for (int lane = 0; lane < 2 * type.elements; ++lane) {
      const int shift = lane / 2 * type.bits;
      const u64 mask = ones(type.bits) << shift;
      std::vector<u64> seen;
      for (unsigned t = lane % 2; t < kThreads; t += 2)
        seen.push_back(block[t].get(bits, 0) & mask);
      std::ranges::sort(seen);
      for (unsigned t = lane % 2; t < kThreads; t += 2) {
        block[t].set(bits, 0, (block[t].get(bits, 0) & ~mask) | seen[t / 2]);
      }
    }
  };
  return scenario;
}

Scenario compare_and_swap(Scenario scenario, const Opcode& opcode) {
  const std::string address = own_address(opcode);
  scenario.text = fmt::format("@%p0 {} %h0, [{}], %h1, %h0;\n{} %h2, [{}+2], %h2, 7;",
                              opcode.text(), address, opcode.text(), address);
  scenario.prepare = each_thread([](Thread& thread) {
    if (thread.p[1]) thread.h[1] = thread.memory.read(0, 16);
    if (thread.p[2]) thread.h[2] = thread.memory.read(2, 16);
  });
  scenario.model = each_thread([](Thread& thread) {
    const auto swap = [&](int offset, u64 expected, u64 value) {
      const u64 old = thread.memory.read(offset, 16);
      if (old == expected) thread.memory.write(offset, 16, value);
      return old;
    };
    if (thread.p[0]) thread.h[0] = swap(0, thread.h[1], thread.h[0]);
    thread.h[2] = swap(2, thread.h[2], 7);
  });
  return scenario;
}

// A swap must not fail, nor seem to succeed, because the other half of its word changed.
Scenario swap_counters(Scenario scenario, const Opcode& opcode) {
  scenario.name += " under contention";
  scenario.text = fmt::format(
      "{}.reg .b16 seen, guess, next; mov.b16 seen, 0;\n"
      "retry: mov.b16 guess, seen; add.u16 next, guess, 1;\n"
      "{} seen, [%wide], guess, next;\n"
      "setp.ne.b16 %flag, seen, guess; @%flag bra retry;",
      contended_address(opcode, 2), opcode.text());
  scenario.model = [](Block& block) {
    Slot& memory = block[0].memory;
    for (const int at : {0, 2}) memory.write(at, 16, memory.read(at, 16) + kThreads / 2);
  };
  return scenario;
}

Scenario odd_operands() {
  return {"atomics into the sink and their address, from a literal, and on a variable",
          "90",
          "atom.shared.add.noftz.f16 _, [%own+2], %h0;\n"
          "add.u64 %d0, %own, 8; atom.shared.add.f64 %d0, [%d0], 1.0;\n"
          "setp.eq.u32 %flag, %thread, 0; @%flag red.shared.add.noftz.bf16 [tile+18], %h1;",
          [](Block& block) {
            const auto add = [](Thread& thread, const char* type, int offset, u64 operand) {
              const int bits = Type::named(type).bits;
              const u64 old = thread.memory.read(offset, bits);
              thread.memory.write(
                  offset, bits, update_of(Opcode(fmt::format("add.{}", type)))(old, operand).bits);
              return old;
            };
            for (Thread& thread : block) {
              add(thread, "f16", 2, thread.h[0]);
              thread.d[0] = add(thread, "f64", 8, 0x3ff0000000000000);
            }
            add(block[0], "bf16", 18, block[0].h[1]);
          },
          true,
          each_thread(make_finite)};
}

}  // namespace

Recipes atomics() {
  Recipes recipes = {recipe_of(odd_operands())};
  const auto add = [&](Scenario (*make)(Scenario, const Opcode&)) {
    return [&recipes, make](std::string_view target, const Opcode& opcode) {
      for (const Scenario& scenario : in_each_space(target, opcode)) {
        recipes.push_back(recipe_of(make(scenario, opcode)));
      }
    };
  };
  for_each_form({{"70", "red.global.add.noftz.f16"},
                 {"60", "red.global.add.<noftz.f16x2|f64>"},
                 {"90", "red.global.add.<noftz.bf16|noftz.bf16x2|v2.f32>"},
                 {"90", "red.global.<min|max>.noftz.v2.<f16|bf16>"}},
                [&](auto target, const Opcode& opcode) {
                  recipes.push_back(recipe_of(values(target, opcode)));
                });
  for_each_form(
      {
          {"60", "<atom|red>.<cta|gpu>.global.add.u32"},
          {"70", "atom.<relaxed|acquire|release|acq_rel><|.cta|.gpu>.global.add.u32"},
          {"90", "atom<|.relaxed|.acquire|.release|.acq_rel>.cluster.global.add.u32"},
          {"70", "red.<relaxed|release><|.cta|.gpu>.global.add.u32"},
          {"80", "red<|.relaxed|.release><|.cta|.gpu>.global.add.L2::cache_hint.u32"},
          {"70", "atom.acq_rel.sys.exch.b32"},
          {"90", "atom<|.acq_rel>.sys.add.noftz.bf16"},
          {"70", "atom<|.acq_rel.gpu><|.global|.shared>.add.noftz.f16"},
          {"90", "atom<|.acq_rel.gpu><|.global|.shared>.add.noftz.bf16"},
          {"60", "atom<|.global|.shared::cta>.add.<noftz.f16x2|f64>"},
          {"90", "atom<|.global|.shared::cta>.add.noftz.bf16x2"},
          {"70", "red<|.release.cta>.shared.add.noftz.f16"},
          {"90", "red<|.release.cta>.shared.add.noftz.bf16"},
          {"90", "atom.global.add.noftz.L2::cache_hint.bf16"},
          {"90", "<atom|atom.acq_rel.gpu|red>.global.add.<v2|v4>.f32"},
          {"90", "atom.global.<add|min|max>.noftz.<v2|v8>.<f16|bf16>"},
          {"90", "red.global.<add|max>.noftz.<v4.bf16|v8.f16>"},
          {"90", "atom.<add|min|max>.noftz.<v2|v4>.<f16x2|bf16x2>"},
      },
      add(uncontended));
  for_each_form({{"70", "atom<|.global|.shared>.add.noftz.f16"},
                 {"60", "atom<.global|.shared>.add.<noftz.f16x2|f64>"},
                 {"90", "atom<|.global|.shared>.add.noftz.<bf16|bf16x2>"}},
                add(contended));
  for (const auto make : {compare_and_swap, swap_counters}) {
    for_each_form({{"70", "atom<|.global|.shared>.cas.b16"}}, add(make));
  }
  return recipes;
}

}  // namespace gpushim::cases
