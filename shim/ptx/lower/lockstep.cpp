#include "ptx/lower/lockstep.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/divergence/hazards.hpp"
#include "ptx/instruction.hpp"
#include "ptx/limits.hpp"
#include "ptx/lower/block_shape.hpp"
#include "ptx/lower/meeting_point.hpp"
#include "ptx/lower/rulebook.hpp"

namespace gpushim::ptx {
namespace {

using divergence::BlockShape;

// Code for an older target was written for lockstep, unless its instructions belie its header.
std::vector<SymbolId> written_for_volta(const Module& module,
                                        const std::vector<SymbolId>& symbols) {
  if (module.header.target.sm >= kFirstIndependentSm) return symbols;
  Rulebook rules({.arch = {kFirstIndependentSm - 1}, .version = module.header.version});
  std::vector<SymbolId> found;
  std::ranges::copy_if(symbols, std::back_inserter(found), [&](SymbolId id) {
    Scanner scanner(module.symbols[id].body());
    for (Statement s; (s = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
      const Rule* rule = s.kind == Statement::Kind::kInstruction ? rules.find(s) : nullptr;
      if (rule != nullptr && rule->needs.sm >= kFirstIndependentSm) return true;
    }
    return false;
  });
  return found;
}

std::string opcode_of(const divergence::Op& op) {
  constexpr std::size_t kLongest = 128;
  return Instruction::parse({.opcode = op.opcode}).opcode.substr(0, kLongest);
}

std::optional<Refusal> find_hazard(const divergence::Kernel& kernel,
                                   const std::vector<divergence::Poll>& polls, BlockShape shape,
                                   divergence::Budget& budget) {
  const divergence::Uniformity uniformity(kernel, shape, budget);
  if (budget.is_spent()) return std::nullopt;
  const divergence::Analysis analysis{kernel, uniformity, budget};
  const std::vector<divergence::Id> splits = splitting_blocks(analysis);
  const auto& ops = kernel.program.ops;
  if (const auto hazard = find_wait_within_warp(analysis, splits, polls)) {
    return Refusal{opcode_of(ops[hazard->op]),
                   fmt::format("it is repeated in a loop that can wait for another lane's {}, and "
                               "before sm_70 the lanes of a warp cannot wait for each other",
                               opcode_of(ops[hazard->other]))};
  }
  if (const auto hazard = find_split_meeting(analysis, splits)) {
    const bool is_unseen = ops[hazard->op].code == divergence::Code::kUnknownCall;
    return Refusal{opcode_of(ops[hazard->op]),
                   fmt::format("{}the lanes of a warp can come to it from different branches, "
                               "callers or iterations, and before sm_70 they cannot meet that way",
                               is_unseen ? "it may lead to a warp-level instruction; " : "")};
  }
  return std::nullopt;
}

bool has_op(const divergence::Kernel& kernel, auto test) {
  return std::ranges::any_of(kernel.program.ops, test);
}

}  // namespace

LockstepPlanner::LockstepPlanner(const Module& module, const std::vector<SymbolId>& symbols)
    : module_(module), allowance_(kLockstepSteps) {
  std::vector<SymbolId> meeting;
  std::vector<SymbolId> affected;
  for (const SymbolId id : symbols) {
    const Symbol& symbol = module.symbols[id];
    const bool is_function = symbol.kind == Symbol::Kind::kFunction;
    const bool is_elsewhere =
        is_function && !symbol.defined && !divergence::is_system_call(symbol.name);
    const bool may_meet = symbol.meets || symbol.calls_indirectly || is_elsewhere;
    if (may_meet) meeting.push_back(id);
    if (may_meet || symbol.polls || module.is_debug) affected.push_back(id);
    if (is_function && symbol.address_taken) pointed_.push_back(id);
  }
  meeting_ = dependents(module, symbols, std::move(meeting));
  affected_ = dependents(module, symbols, std::move(affected));
  const auto for_volta = dependents(module, symbols, written_for_volta(module, symbols));
  std::erase_if(affected_, [&](const auto& entry) { return !for_volta.contains(entry.first); });
}

LockstepPlan LockstepPlanner::plan(SymbolId root) {
  if (!affected_.contains(root) || module_.symbols[root].body().empty()) return {};
  allowance_ += kLockstepStepsPerByte * std::ssize(module_.symbols[root].body());
  const std::int64_t granted = std::min(allowance_, kLockstepSteps);
  divergence::Budget budget(granted);
  LockstepPlan result = plan(root, budget);
  allowance_ -= granted - std::max<std::int64_t>(budget.left(), 0);
  if (!budget.is_spent()) return result;
  return {Refusal{".target",
                  "it is too large to check that its lanes never meet from different places or "
                  "wait for each other, which they cannot do before sm_70"}};
}

LockstepPlan LockstepPlanner::plan(SymbolId root, divergence::Budget& budget) const {
  using divergence::Op;
  const Symbol& symbol = module_.symbols[root];
  const auto kernel = divergence::Kernel::prepare(
      divergence::read_program(module_, root, meeting_, pointed_, budget), budget);
  if (!kernel) return {};
  const std::vector<divergence::Poll> polls = find_polls(*kernel, budget);
  if (polls.empty() && !has_op(*kernel, &Op::meets)) return {};
  const auto hazard = [&](BlockShape shape) { return find_hazard(*kernel, polls, shape, budget); };

  if (symbol.kind != Symbol::Kind::kKernel) {
    if (polls.empty()) return {hazard(BlockShape::kAny)};
    return {Refusal{opcode_of(kernel->program.ops[polls[0].op]),
                    "it is repeated in a loop that may wait for a caller's other lanes, and before "
                    "sm_70 the lanes of a warp cannot wait for each other"}};
  }
  if (!hazard(BlockShape::kAny)) return {};
  const auto guarded = [&](BlockShape shape) {
    return LockstepPlan{.body = with_block_shape_guard(symbol.name, symbol.body(), shape),
                        .has_guard = true};
  };
  // A kernel that never asks for threadIdx.y or z is launched with one row, so its guard is free.
  const bool is_safe_in_rows = !hazard(BlockShape::kWarpsInRows);
  if (is_safe_in_rows &&
      !has_op(*kernel, [](const Op& op) { return op.code == divergence::Code::kThreadYZ; }))
    return guarded(BlockShape::kWarpsInRows);
  // Lanes at the meeting point would stand still while others wait in a loop.
  const auto meets = [&](SymbolId id) { return meeting_.contains(id); };
  if (polls.empty() && !kernel->program.exits_in_callee && !symbol.calls_indirectly &&
      std::ranges::none_of(symbol.references, meets)) {
    if (auto body = with_one_meeting_point(symbol.body()))
      return {.body = *std::move(body), .has_meeting_point = true};
  }
  if (is_safe_in_rows) return guarded(BlockShape::kWarpsInRows);
  if (auto refusal = hazard(BlockShape::kRowsOfWarps)) return {std::move(refusal)};
  return guarded(BlockShape::kRowsOfWarps);
}

}  // namespace gpushim::ptx
