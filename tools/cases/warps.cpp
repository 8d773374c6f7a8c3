#include <algorithm>
#include <bit>
#include <cmath>

#include "scenario.hpp"

namespace gpushim::cases {
namespace {

using Mask = std::uint32_t;

// Which lanes take part together. Each finds its group in %r7, and %p0 false if it has none.
struct Grouping {
  std::string_view name;
  Mask (*group)(unsigned lane);
  std::string_view before, guard, mask, after;
};

// Only a version from before their removal lets a new GPU run shfl and vote without .sync.
// A target before sm_70 is kept as it is, and they with it.
constexpr std::string_view kOldTarget = "70 6.3";

constexpr Mask kScattered = 0xb6d1'4e6c;
constexpr Mask scattered(unsigned lane) { return kScattered >> lane & 1 ? kScattered : 0; }

constexpr Grouping kGroupings[] = {
    {"whole warps", [](unsigned) { return ~Mask{0}; }, "", "", "0xffffffff", ""},
    {"whole warps by register", [](unsigned) { return ~Mask{0}; }, "", "", "%r7", ""},
    {"groups of four", [](unsigned lane) { return Mask{0xf} << lane / 4 * 4; }, "", "", "%r7", ""},
    {"guarded lanes", scattered, "", "@%p0 ", "%r7", ""},
    {"lanes in a branch", scattered, "@!%p0 bra skip;\n", "", "0xb6d14e6c", "skip:"},
    {"lanes that have not exited", scattered, "@!%p0 exit;\n", "", "-1", ""},
};

// A thread's warp as it was before the instruction.
struct Warp {
  const Thread* lanes;
  Mask members;  // of the thread's group, without lanes that the block lacks
  unsigned lane;

  Mask where(const std::function<bool(const Thread&)>& holds) const {
    Mask found = 0;
    for (unsigned i = 0; i < 32; ++i) {
      if ((members >> i & 1) && holds(lanes[i])) found |= Mask{1} << i;
    }
    return found;
  }
};

// `statements` have MASK for the member mask.
Scenario collective(std::string_view target, const Opcode& opcode, const Grouping& grouping,
                    std::string_view statements,
                    const std::function<void(Thread&, const Warp&)>& model,
                    const Change& prepare = {}) {
  Scenario scenario{fmt::format("{} among {}", opcode.text(), grouping.name), std::string(target),
                    std::string(grouping.before)};
  for (const std::string_view operands : split(statements, ';')) {
    scenario.text += fmt::format("{}{}{};\n", grouping.guard, opcode.text(),
                                 replaced(std::string(operands), "MASK", grouping.mask));
  }
  scenario.text += grouping.after;
  scenario.prepare = [=](Block& block) {
    if (prepare) prepare(block);
    for (unsigned t = 0; t < kThreads; ++t) {
      block[t].r[7] = grouping.group(t % 32);
      block[t].p[0] = block[t].r[7] != 0;
    }
  };
  scenario.model = [=](Block& block) {
    const Block before = block;
    for (unsigned t = 0; t < kThreads; ++t) {
      const unsigned first = t / 32 * 32;
      const Mask members = before[t].r[7] & ones(kThreads - first);
      if (members != 0) model(block[t], {&before[first], members, t % 32});
    }
  };
  return scenario;
}

std::uint32_t reduce(const Opcode& opcode, const Warp& warp, int index) {
  const Type type = Type::named(opcode.from_end(0));
  const std::string_view action = opcode.which("add min max and or xor");
  std::vector<std::uint32_t> values;
  for (unsigned i = 0; i < 32; ++i) {
    if (warp.members >> i & 1) values.push_back(warp.lanes[i].r[index]);
  }
  if (action == "min" || action == "max") {
    const auto value = [&](u64 bits) {
      return type.value(opcode.has("abs") ? bits & ones(31) : bits);
    };
    Real best = value(values[0]);
    for (const u64 bits : values)
      best = extremum(action == "max", best, value(bits), opcode.has("NaN"));
    return type.format ? type.format->encode(best) : static_cast<std::int64_t>(best);
  }
  std::uint32_t total = action == "and" ? ~0U : 0;
  for (const std::uint32_t value : values) {
    if (action == "add") total += value;
    if (action == "and") total &= value;
    if (action == "or") total |= value;
    if (action == "xor") total ^= value;
  }
  return total;
}

Scenario reduction(std::string_view target, const Opcode& opcode, const Grouping& grouping) {
  const auto prepare = [=](Block& block) {
    const std::vector<u64> edges = Type::named(opcode.from_end(0)).edges();
    for (unsigned t = 0; t < kThreads; ++t) {
      auto& r = block[t].r;
      r[1] = edges[r[1] % edges.size()];
      // Zeros of both signs, only NaNs, or one bit a lane, so that `and` and `or` show each lane.
      const Mask bit = Mask{1} << t % 32;
      if (opcode.has("f32")) r[2] = t < 32 ? r[2] & 0x80000000 : r[2] | 0x7f800001;
      if (opcode.has("b32")) r[2] = opcode.has("and") ? ~bit : bit;
    }
  };
  return collective(
      target, opcode, grouping, " %r4, %r0, MASK; %r1, %r1, MASK; %r7, %r2, MASK",
      [=](Thread& thread, const Warp& warp) {
        thread.r[4] = reduce(opcode, warp, 0);
        thread.r[1] = reduce(opcode, warp, 1);
        thread.r[7] = reduce(opcode, warp, 2);
      },
      prepare);
}

Scenario match(std::string_view target, const Opcode& opcode, const Grouping& grouping) {
  const int bits = Type::named(opcode.from_end(0)).bits;
  const bool all = opcode.has("all");
  // Register 0 differs in every lane. Register 1 has a few values, which differ in one half only.
  // Register 2 is the same within each warp, but for one lane of the second.
  const auto prepare = [=](Block& block) {
    for (unsigned t = 0; t < kThreads; ++t) {
      block[t].set(bits, 1, block[t].get(bits, 1) & (u64{1} << (bits - 1) | 1));
      block[t].set(bits, 2, t / 32 + (u64{t == 37} << (bits - 1)));
    }
  };
  const auto source = [=](int index) { return ", " + register_names(bits, {index}) + ", MASK;"; };
  const std::string statements =
      fmt::format(" %r0{}{}{}{}{}{}", source(0), all ? " %r4|%p1" : " %r4", source(1),
                  all ? " _|%p2" + source(2) : "", all ? " %r7|%p3" : " %r7", source(2));
  return collective(
      target, opcode, grouping, statements,
      [=](Thread& thread, const Warp& warp) {
        const auto matches = [&](int index) {
          const u64 own = warp.lanes[warp.lane].get(bits, index);
          const Mask same = warp.where([&](const Thread& t) { return t.get(bits, index) == own; });
          return all && same != warp.members ? 0 : same;
        };
        thread.r[0] = matches(0);
        thread.r[4] = matches(1);
        thread.r[7] = matches(2);
        if (all) thread.p = {1, matches(1) != 0, matches(2) != 0, matches(2) != 0};
      },
      prepare);
}

Scenario election(std::string_view target, const Opcode& opcode, const Grouping& grouping) {
  Scenario scenario = collective(target, opcode, grouping, " %r0|%p1, MASK; _|%p2, MASK",
                                 [](Thread& thread, const Warp& warp) {
                                   thread.r[0] = std::countr_zero(warp.members);
                                   thread.p[1] = thread.p[2] = thread.r[0] == warp.lane;
                                 });
  // Any member may lead. Renaming it to the lowest keeps every disagreement in sight.
  scenario.normalise = [=](Block& block) {
    for (unsigned t = 0; t < kThreads; ++t) {
      const unsigned first = t / 32 * 32, leader = block[t].r[0];
      const Mask members = grouping.group(t % 32) & ones(kThreads - first);
      const bool lowest = std::countr_zero(members) == static_cast<int>(t % 32);
      if (!lowest || leader >= 32 || !(members >> leader & 1)) continue;
      std::swap(block[t].p[1], block[first + leader].p[1]);
      std::swap(block[t].p[2], block[first + leader].p[2]);
      for (unsigned i = 0; i < 32; ++i) {
        if (!(members >> i & 1)) continue;
        block[first + i].r[0] = block[first + i].r[0] == leader ? t % 32 : ~0U;
      }
    }
  };
  return scenario;
}

Scenario old_vote(const Opcode& opcode, const Grouping& grouping) {
  const bool ballot = opcode.has("ballot");
  return collective(
      kOldTarget, opcode, grouping, ballot ? " %r1, %p1; %r2, !%p2" : " %p1, %p1; %p3, !%p2",
      [=](Thread& thread, const Warp& warp) {
        const auto vote = [&](int index, unsigned yes) -> Mask {
          const Mask ayes = warp.where([&](const Thread& t) { return t.p[index] == yes; });
          if (ballot) return ayes;
          if (opcode.has("any")) return ayes != 0;
          return ayes == warp.members || (opcode.has("uni") && ayes == 0);
        };
        (ballot ? thread.r[1] : thread.p[1]) = vote(1, 1);
        (ballot ? thread.r[2] : thread.p[3]) = vote(2, 0);
      },
      [](Block& block) {
        for (unsigned t = 0; t < kThreads; ++t)
          block[t].p[2] = (t < 32) == (scattered(t % 32) != 0);
      });
}

// The lane that a shuffle reads, or -1 if that is out of range.
int source_lane(const Opcode& opcode, int lane, int b, int c) {
  const int segment = c >> 8 & 31, first = lane & segment, bound = first | (c & 31 & ~segment);
  if (opcode.has("up")) return lane - b >= bound ? lane - b : -1;
  const int source = opcode.has("down")   ? lane + b
                     : opcode.has("bfly") ? lane ^ b
                                          : first | (b & ~segment);
  return source <= bound ? source : -1;
}

// In segments of eight lanes, of which some take no part, so that no lane reads an inactive one.
Scenario old_shuffle(const Opcode& opcode, Grouping grouping) {
  if (grouping.group(0) == 0) grouping.group = [](unsigned lane) { return lane / 8 % 2 ? 0 : ~0U; };
  const int bounds = opcode.has("up") ? 0x1800 : 0x181f;
  return collective(
      kOldTarget, opcode, grouping,
      fmt::format(" %r0|%p1, %r0, %r1, {}; %r3, %r2, 3, {}", bounds, bounds),
      [=](Thread& thread, const Warp& warp) {
        const auto read = [&](int index, int source) {
          return warp.lanes[source < 0 ? warp.lane : source].r[index];
        };
        const int source = source_lane(opcode, warp.lane, thread.r[1], bounds);
        thread.r[0] = read(0, source);
        thread.p[1] = source >= 0;
        thread.r[3] = read(2, source_lane(opcode, warp.lane, 3, bounds));
      },
      each_thread([](Thread& thread) { thread.r[1] %= 8; }));
}

}  // namespace

Recipes warps() {
  Recipes recipes;
  for (const Grouping& grouping : kGroupings) {
    const auto add = [&](auto make) {
      return [&, make](std::string_view target, const Opcode& opcode) {
        recipes.push_back(recipe_of(make(target, opcode, grouping)));
      };
    };
    for_each_form({{"80", "redux.sync.<add|min|max>.<u32|s32>"},
                   {"80", "redux.sync.<and|or|xor>.b32"},
                   {"100a", "redux.sync.<min|max><|.abs><|.NaN>.f32"}},
                  add(reduction));
    for_each_form({{"70", "match.<any|all>.sync.<b32|b64>"}}, add(match));
    for_each_form({{"90", "elect.sync"}}, add(election));

    // The old forms have no mask: all active lanes take part.
    if (grouping.mask == "%r7" && grouping.guard.empty()) continue;
    for (const std::string& vote : spellings("vote.<all.pred|any.pred|uni.pred|ballot.b32>")) {
      recipes.push_back(recipe_of(old_vote(Opcode(vote), grouping)));
    }
    for (const std::string& shuffle : spellings("shfl.<up|down|bfly|idx>.b32")) {
      recipes.push_back(recipe_of(old_shuffle(Opcode(shuffle), grouping)));
    }
  }
  return recipes;
}

}  // namespace gpushim::cases
