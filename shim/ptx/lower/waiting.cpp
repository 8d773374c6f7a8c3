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
  bool leaves_loop = false;
};

Effect effect_of(const Statement& statement) {
  const Instruction in = Instruction::parse(statement);
  Effect effect{.from_memory = one_of(in.name(), "ld|atom|call") && !in.has("param|const"),
                .leaves_loop = one_of(in.name(), "bra|ret|exit")};
  if (!statement.guard.empty()) effect.reads.emplace_back(statement.guard);
  for (std::size_t i = 0; i < in.operands.size() && !effect.leaves_loop; ++i) {
    const bool is_result = i == 0 && !in.operands[i].starts_with('[');
    for (const std::string_view name : identifiers_in(in.operands[i])) {
      (is_result ? effect.writes : effect.reads).emplace_back(name);
    }
  }
  return effect;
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
// expects another value each time, and a hash table's insertion tries another address.
bool is_lock(const Instruction& atom, const std::vector<Effect>& loop) {
  const bool is_cas = atom.has("cas");
  if (atom.operands.size() < (is_cas ? 4U : 3U)) return false;
  if (is_cas && atom.operands[2] == atom.operands[3]) return false;  // changes nothing: a poll

  Names varying;
  for (const Effect& effect : loop) varying.insert(effect.writes.begin(), effect.writes.end());
  Names from_result;
  bool retries = false;
  // Twice round, for values that reach their use in the next iteration.
  for (int round = 0; round < 2; ++round) {
    for (const Effect& effect : loop) {
      spread(effect, effect.from_memory, varying);
      retries |= spread(effect, &effect == loop.data(), from_result) && effect.leaves_loop;
    }
  }
  const auto varies = [&](std::string_view operand) {
    return std::ranges::any_of(identifiers_in(operand),
                               [&](std::string_view name) { return varying.contains(name); });
  };
  return retries && !varies(atom.operands[1]) && !varies(atom.operands[2]);
}

}  // namespace

std::optional<Refusal> find_deadlock(const Symbol& function, const Dialect& dialect) {
  if (!function.may_wait || dialect.arch.sm >= kIndependentThreads) return std::nullopt;
  const std::vector<Step> steps = control_flow(function.body());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!one_of(steps[i].statement.name(), "atom|mbarrier")) continue;
    const Instruction in = Instruction::parse(steps[i].statement);
    if (!in.has("cas|exch|test_wait|try_wait")) continue;
    const std::vector<std::size_t> loop = shortest_loop(steps, i, kReach);
    if (in.name() == "mbarrier") {
      // A device function's caller may be what loops.
      if (loop.empty() && in.has("test_wait") && function.kind == Symbol::Kind::kKernel) continue;
      return Refusal{in.opcode,
                     "it blocks on an mbarrier, and before sm_70 the threads of a warp cannot "
                     "wait for each other"};
    }
    std::vector<Effect> effects(loop.size());
    std::ranges::transform(loop, effects.begin(),
                           [&](std::size_t step) { return effect_of(steps[step].statement); });
    if (is_lock(in, effects)) {
      return Refusal{in.opcode,
                     "it spins on a lock, and before sm_70 the threads of a warp cannot wait for "
                     "each other"};
    }
  }
  return std::nullopt;
}

}  // namespace gpushim::ptx
