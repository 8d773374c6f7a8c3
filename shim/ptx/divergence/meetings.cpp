// From sm_70 on, lanes at a warp-level instruction wait until each member has exited or has come to
// one of the same form and mask. So only the first that each side of a branch comes to can pair up.
#include <algorithm>
#include <map>

#include "ptx/divergence/hazards.hpp"
#include "ptx/divergence/masks.hpp"

namespace gpushim::ptx::divergence {
namespace {

std::vector<Id> first_meetings(const Analysis& analysis, Side side, bool only_apart) {
  std::vector<Id> found;
  follow(analysis, side, [&](Id id, bool apart) {
    const Op& op = analysis.kernel.program.ops[id];
    if (only_apart && !apart) return false;
    if (op.meets() && names_other_side(analysis, op, side)) found.push_back(id);
    return !awaits_whole_warp(analysis, op);
  });
  return found;
}

bool can_pair_up(const Analysis& analysis, const Op& a, const Op& b) {
  if (a.code == Code::kUnknownCall || b.code == Code::kUnknownCall) return true;
  if (a.code >= Code::kArrive || b.code >= Code::kArrive)
    return std::min(a.code, b.code) >= Code::kArrive;
  const Value mask_a = analysis.uniformity.value(a.inputs[0], a.block);
  const Value mask_b = analysis.uniformity.value(b.inputs[0], b.block);
  const auto is_constant = [](const Value& mask) {
    return mask.is_exact() && mask.known.is_uniform();
  };
  return a.opcode == b.opcode && !(is_constant(mask_a) && is_constant(mask_b) &&
                                   static_cast<Mask>(mask_a.known[0] ^ mask_b.known[0]) != 0);
}

std::optional<Hazard> find_pair(const Analysis& analysis, Id block, const std::vector<Id>& first,
                                const std::vector<Id>& second) {
  const std::vector<Op>& ops = analysis.kernel.program.ops;
  if (!analysis.budget.spend(first.size() * second.size())) return std::nullopt;
  for (const Id a : first) {
    for (const Id b : second) {
      if (can_pair_up(analysis, ops[a], ops[b])) return Hazard{a, b, block};
    }
  }
  return std::nullopt;
}

// Lanes at a barrier also wait for the others to exit, and can then read what those have stored.
std::optional<Hazard> find_store_before_exit(const Analysis& analysis, Side waiting,
                                             const std::vector<Id>& meetings) {
  const std::vector<Op>& ops = analysis.kernel.program.ops;
  const auto barrier = std::ranges::find_if(meetings, [&](Id meeting) {
    const Code code = ops[meeting].code;
    return code == Code::kBarrier || code == Code::kWarpBarrier;
  });
  if (barrier == meetings.end()) return std::nullopt;
  const auto object_of = [&](Id id) {
    return analysis.uniformity.value(ops[id].inputs[0], ops[id].block).base;
  };
  std::map<std::uint64_t, Id> stores;
  follow(analysis, waiting.other(), [&](Id id, bool /*apart*/) {
    if (ops[id].code == Code::kStore) stores.emplace(object_of(id), id);
    return !awaits_whole_warp(analysis, ops[id]);
  });
  std::optional<Hazard> hazard;
  follow(analysis, waiting, [&](Id id, bool /*apart*/) {
    if (ops[id].reads() && stores.contains(object_of(id)))
      hazard = {*barrier, stores[object_of(id)], waiting.block};
    return !stores.empty() && !hazard;
  });
  return hazard;
}

}  // namespace

std::optional<Hazard> find_split_meeting(const Analysis& analysis, const std::vector<Id>& splits) {
  for (const Id block : splits) {
    for (const Side side : {Side{block, 0}, Side{block, 1}}) {
      const std::vector<Id> own = first_meetings(analysis, side, true);
      if (own.empty()) continue;
      auto hazard = find_pair(analysis, block, own, first_meetings(analysis, side.other(), false));
      if (!hazard) hazard = find_store_before_exit(analysis, side, own);
      if (hazard && !has_one_lane(analysis, block)) return hazard;
    }
  }
  return std::nullopt;
}

}  // namespace gpushim::ptx::divergence
