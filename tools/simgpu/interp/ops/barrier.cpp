#include "base/text.hpp"
#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

enum { kResult, kNumber, kThreads, kVote };
enum class Action { kSync, kArrive, kReduce };

// A warp arrives as a whole: once all of its threads that are left have, or before sm_70 when any
// does.
void arrive(Warp& warp, const Team& team, Action action, unsigned reduction) {
  const unsigned first = first_lane(team.lanes);
  const auto number = static_cast<u32>(team.in(kNumber, first));
  const auto threads = static_cast<u32>(team.in(kThreads, first));
  if (number >= warp.block.barriers.size() || threads % kWarpSize != 0) {
    warp.fault(Fault::Kind::kIllegalInstruction, first,
               fmt::format("there is no barrier {} for {} threads", number, threads));
  }
  Barrier& barrier = warp.block.barriers[number];
  barrier.expected = threads;
  barrier.arrived += kWarpSize;
  Lanes spare;
  if (const Mask others = team.lanes & ~lanes_with(team.gather(kNumber, spare), number, 32)) {
    warp.fault(Fault::Kind::kHang, first_lane(others),
               "the threads of one warp wait at different barriers");
  }
  barrier.voters += std::popcount(team.lanes);
  if (action == Action::kReduce) {
    barrier.votes += std::popcount(team.lanes & lanes_with(team.gather(kVote, spare), 1, 1));
    barrier.waiters.emplace_back([team, reduction](const Barrier& done) {
      const u64 result =
          std::array<u64, 3>{done.votes, done.votes == done.voters, done.votes != 0}[reduction];
      for (const unsigned lane : LanesOf{team.lanes}) team.out(kResult, lane) = result;
    });
  }
  if (action != Action::kArrive) {
    warp.set_blocked(true);
    barrier.waiters.emplace_back([&warp](const Barrier&) { warp.set_blocked(false); });
  }
  warp.block.release_barriers();
}

void barrier(Decoder& d) {
  d.check(!d.has("cluster"), "clusters are not simulated");
  d.take("cta");
  if (d.opcode() == "barrier") d.take("aligned");
  const auto action = static_cast<Action>(d.require("sync arrive red"));
  const bool reduces = action == Action::kReduce;
  const unsigned reduction = reduces ? d.require("popc and or") : 0;
  if (reduces) d.require(reduction == 0 ? "u32" : "pred");
  const Operand result = reduces ? d.destination() : Operand{};
  const Operand number = d.source();
  const bool counted = action == Action::kArrive || d.operands_left() > (reduces ? 1 : 0);
  const Operand threads = counted ? d.source() : d.constant(0);
  const Operand vote = reduces ? d.source(kPred) : d.constant(0);
  d.emit(Collective{
      .form = fmt::format("barrier {}{}", static_cast<int>(action), reduction),
      .members = d.constant(kAllLanes),
      .operands = {result, number, threads, vote},
      .run = [=](Warp& warp, const Team& team) { arrive(warp, team, action, reduction); }});
}

constexpr Rule kBarrierRules[] = {{"bar barrier", barrier}};

}  // namespace

Rules barrier_rules() { return kBarrierRules; }

}  // namespace simgpu::interp
