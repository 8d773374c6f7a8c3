// How lanes come together for a collective instruction.
#include <algorithm>

#include "base/text.hpp"
#include "interp/warp.hpp"

namespace simgpu::interp {

const Lanes& Team::gather(unsigned operand, Lanes& spare) const {
  const Operand& source = common.site->operands[operand];
  if (lanes == kAllLanes && seats.empty() && !source.negated) return common.frame->in(source);
  spare.fill(kPoison);
  for (const unsigned lane : LanesOf{lanes}) spare[lane] = in(operand, lane);
  return spare;
}

void Team::scatter(unsigned operand, const Lanes& values) const {
  if (!seats.empty()) {
    for (const unsigned lane : LanesOf{lanes}) out(operand, lane) = values[lane];
  } else {
    map_lanes(lanes, common.frame->registers[common.site->operands[operand].slot], std::identity(),
              values);
  }
}

void Warp::meet(const Collective& collective) {
  const Lanes& masks = in(collective.members);
  for (Mask rest = active_; rest != 0;) {
    const auto members = static_cast<Mask>(masks[first_lane(rest)]);
    const Mask arriving =
        collective.members.constant ? rest : lanes_with(masks, members, 32) & rest;
    if (const Mask outsiders = arriving & ~members) {
      fault(Fault::Kind::kIllegalInstruction, first_lane(outsiders),
            fmt::format("the thread is not in its member mask {}", gpushim::hex(members)));
    }
    rest &= ~arriving;
    if (lockstep_ || arriving == (members & alive_)) {
      const Team team{arriving, {frame_, &collective}};
      if (lockstep_) check_missed_meeting(team, members);
      run_collective(collective, team);
      continue;
    }
    running_ &= ~arriving;
    waiters_.push_back({step(frame_, pc_ - 1, pc_, arriving), &collective, members});
    try_meeting(waiters_.back());
  }
}

// Lanes in lockstep cannot wait, so they go on without the members that are elsewhere. Programs
// often name such lanes and need nothing from them. It is a fault once those turn up for the
// meeting that they missed.
void Warp::check_missed_meeting(const Team& team, Mask members) {
  const Mask absent = members & ~team.lanes;
  const Mask latecomers = team.lanes & missed_.absent;
  if (absent == 0) {
    if (latecomers != 0 && (team.lanes & missed_.present) != 0) missed_ = {};
    return;
  }
  const auto& sources = team.common.site->sources;
  Mask needed = sources ? sources(team) & absent : absent;
  const Mask gone = absent & missed_.present;
  if (latecomers != 0 && gone != 0 && ((latecomers & missed_.needed) | (gone & needed)) != 0) {
    fault(Fault::Kind::kIllegalInstruction, first_lane(latecomers),
          fmt::format(
              "lanes {} of its warp have run line {} without it; before sm_70 they must reach the "
              "same instruction together, from the same branch, caller and iteration",
              gpushim::hex(gone), missed_.line));
  }
  if (team.lanes == missed_.present) needed |= missed_.needed;
  missed_ = {team.lanes, absent, needed, instruction_->line};
}

bool Warp::try_meeting(Waiter waiter) {
  const Collective& site = *waiter.site;
  const auto same_meeting = [&](const Waiter& other) {
    return other.members == waiter.members &&
           (other.site == &site || other.site->form == site.form);
  };
  Team team{.common = {waiter.group.frame, &site}};
  team.seats.resize(kWarpSize);
  bool one_site = true;
  for (const Waiter& other : waiters_) {
    if (!same_meeting(other)) continue;
    team.lanes |= other.group.lanes;
    one_site &= other.site == &site;
    for (const unsigned lane : LanesOf{other.group.lanes})
      team.seats[lane] = {other.group.frame, other.site};
  }
  if (team.lanes != (waiter.members & alive_)) return false;

  instruction_ = &waiter.group.frame->code->instructions[waiter.group.pc - 1];
  if (!one_site && site.whole_warp) {
    fault(Fault::Kind::kIllegalInstruction, first_lane(waiter.group.lanes),
          "the lanes must all reach the same instruction, but some are at another");
  }
  for (const Waiter& other : waiters_) {
    if (same_meeting(other)) make_ready(other.group);
  }
  std::erase_if(waiters_, same_meeting);
  run_collective(site, team);
  return true;
}

void Warp::run_collective(const Collective& site, const Team& team) {
  if (site.whole_warp && team.lanes != kAllLanes) {
    fault(
        Fault::Kind::kIllegalInstruction, first_lane(team.lanes),
        fmt::format("all 32 lanes must take part, but only {} are left", gpushim::hex(team.lanes)));
  }
  site.run(*this, team);
}

}  // namespace simgpu::interp
