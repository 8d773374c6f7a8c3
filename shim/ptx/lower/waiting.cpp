#include "ptx/lower/waiting.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "ptx/flow.hpp"
#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

constexpr int kIndependentThreads = 70;
// How many instructions are searched for a way back, which keeps the time linear.
constexpr std::size_t kReach = 1024;

using Names = std::set<std::string, std::less<>>;

// One instruction of a loop, as far as the flow of values goes.
struct Effect {
  std::vector<std::string> writes;
  std::vector<std::string> reads;
  bool from_memory = false;
  bool branches = false;
  bool may_leave = false;  // one side of the branch lies outside the loop
};

Effect effect_of(const Statement& statement) {
  const Instruction in = Instruction::parse(statement);
  Effect effect{.from_memory = one_of(in.name(), "ld|atom|call") && !in.has("param|const"),
                .branches = one_of(in.name(), "bra|ret|exit")};
  if (!statement.guard.empty()) effect.reads.emplace_back(statement.guard);
  for (std::size_t i = 0; i < in.operands.size() && !effect.branches; ++i) {
    const bool is_result = i == 0 && !in.operands[i].starts_with('[');
    for (const std::string_view name : identifiers_in(in.operands[i])) {
      (is_result ? effect.writes : effect.reads).emplace_back(name);
    }
  }
  return effect;
}

std::vector<Effect> effects_of(const std::vector<Step>& steps,
                               const std::vector<std::size_t>& loop) {
  const auto bounds = std::ranges::minmax(loop);
  std::vector<Effect> effects;
  for (const std::size_t step : loop) {
    effects.push_back(effect_of(steps[step].statement()));
    effects.back().may_leave = std::ranges::any_of(steps[step].next(), [&](std::size_t next) {
      return next < bounds.min || next > bounds.max;
    });
  }
  return effects;
}

// Gives the results of `effect` the mark if `forced` or if one of its inputs has it; tells which.
bool spread(const Effect& effect, bool forced, Names& marked) {
  const bool mark = forced || std::ranges::any_of(effect.reads, [&](const std::string& name) {
                      return marked.contains(name);
                    });
  for (const std::string& name : effect.writes) {
    if (mark) {
      marked.insert(name);
    } else {
      marked.erase(name);
    }
  }
  return mark;
}

// A lock retries the same exchange until another thread lets it succeed. A lock-free update
// expects another value each time, a hash table's insertion tries another address, and a loop that
// counts ends by itself.
bool is_lock(const Instruction& atom, const std::vector<Effect>& loop) {
  const bool is_cas = atom.has("cas");
  if (atom.operands.size() < (is_cas ? 4U : 3U)) return false;
  if (is_cas && atom.operands[2] == atom.operands[3]) return false;  // changes nothing: a poll

  Names varying;
  for (const Effect& effect : loop) varying.insert(effect.writes.begin(), effect.writes.end());
  Names counters = varying;
  Names from_result;
  bool retries = false;
  bool counts = false;
  // Twice round, for values that reach their use in the next iteration.
  for (const bool settled : {false, true}) {
    for (const Effect& effect : loop) {
      spread(effect, effect.from_memory, varying);
      retries |= spread(effect, &effect == loop.data(), from_result) && effect.branches;
      counts |= spread(effect, false, counters) && settled && effect.may_leave;
    }
  }
  const auto varies = [&](std::string_view operand) {
    return std::ranges::any_of(identifiers_in(operand),
                               [&](std::string_view name) { return varying.contains(name); });
  };
  return retries && !counts && !varies(atom.operands[1]) && !varies(atom.operands[2]);
}

// Finding the loops counts as one byte for each step within reach.
std::int64_t cost_of(const std::vector<Step>& steps,
                     const std::vector<std::vector<std::size_t>>& loops) {
  std::int64_t bytes = std::min(steps.size(), kReach);
  for (const auto& loop : loops) {
    for (const std::size_t step : loop) bytes += std::ssize(steps[step].text);
  }
  return bytes;
}

}  // namespace

std::optional<Refusal> find_deadlock(const Symbol& function, const Dialect& dialect,
                                     std::int64_t& allowance) {
  if (!function.may_wait || dialect.arch.sm >= kIndependentThreads) return std::nullopt;
  const std::vector<Step> steps = control_flow(function.body());
  allowance += std::ssize(function.body());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].may_wait) continue;
    const Instruction in = Instruction::parse(steps[i].statement());
    const auto loops = loops_through(steps, i, kReach);
    const std::int64_t cost = cost_of(steps, loops);
    if (cost > allowance) {
      return Refusal{in.opcode,
                     "the module has too many atomics and barriers to check that none waits for "
                     "its own warp, which hangs before sm_70"};
    }
    allowance -= cost;
    if (in.name() == "mbarrier") {
      // A device function's caller may be what loops.
      if (loops.empty() && in.has("test_wait") && function.kind == Symbol::Kind::kKernel) continue;
      return Refusal{in.opcode,
                     "it blocks on an mbarrier, and before sm_70 the threads of a warp cannot "
                     "wait for each other"};
    }
    if (std::ranges::any_of(loops,
                            [&](auto& loop) { return is_lock(in, effects_of(steps, loop)); })) {
      return Refusal{in.opcode,
                     "it spins on a lock, and before sm_70 the threads of a warp cannot wait for "
                     "each other"};
    }
  }
  return std::nullopt;
}

}  // namespace gpushim::ptx
