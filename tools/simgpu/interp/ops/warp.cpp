#include <algorithm>

#include "interp/ops/rules.hpp"

namespace simgpu::interp {
namespace {

using TeamWork = std::function<void(Warp&, const Team&)>;

// With .sync the next operand is the member mask. Without it, the team is whoever is active.
void emit_team(Decoder& d, std::vector<Operand> operands, TeamWork work,
               std::function<Mask(const Team&)> sources = {}) {
  Collective site{
      .operands = std::move(operands), .run = std::move(work), .sources = std::move(sources)};
  if (d.take("sync")) {
    site.members = d.source();
    return d.emit(std::move(site));
  }
  d.check(d.opcode() == "shfl" || d.opcode() == "vote", "it needs .sync");
  d.emit([site](Warp& warp) { site.run(warp, {warp.active(), {&warp.frame(), &site}}); });
}

// A copy, since a result may go to the same register.
Lanes gather(const Team& team, unsigned operand, unsigned width) {
  Lanes values;
  map_lanes(
      kAllLanes, values, [mask = ones(width)](u64 a) { return a & mask; },
      team.gather(operand, values));
  return values;
}

void broadcast(const Team& team, unsigned operand, u64 value) {
  Lanes values;
  values.fill(value);
  team.scatter(operand, values);
}

// `source_of(own, b, segment)` is the lane that a lane asks for.
template <typename Source>
void emit_shuffle(Decoder& d, bool upward, Source source_of) {
  enum { kResult, kInRange, kValue, kLane, kBounds };
  const auto [result, in_range] = d.destination_pair();
  // A lane whose source is out of range reads its own value, and is marked by bit 5.
  const auto choose = [=, direction = upward ? u64{0} : ~u64{0}](u64 own, u64 b, u64 c) {
    const u64 segment = field(c, 8, 5);
    const u64 limit = (own & segment) | (c % kWarpSize & ~segment);
    const u64 source = source_of(own, b % kWarpSize, segment);
    const auto margin = static_cast<i64>(((source - limit) ^ direction) - direction);
    return margin >= 0 ? source : own | kWarpSize;
  };
  const auto run = [=](Warp&, const Team& team) {
    Lanes sources;
    Lanes spare;
    map_lanes(kAllLanes, sources, choose, kLaneNumbers, team.gather(kLane, sources),
              team.gather(kBounds, spare));
    const Lanes& values = team.gather(kValue, spare);
    Lanes results;
    map_lanes(kAllLanes, results, [&](u64 source) { return values[source % kWarpSize]; }, sources);
    team.scatter(kResult, results);
    if (team.seats.empty() && team.common.site->operands[kInRange].slot == 0) return;
    map_lanes(kAllLanes, results, [](u64 source) { return source / kWarpSize ^ 1; }, sources);
    team.scatter(kInRange, results);
  };
  const auto lanes_read = [=](const Team& team) {
    Mask read = 0;
    for (const unsigned lane : LanesOf{team.lanes})
      read |= lane_bit(choose(lane, team.in(kLane, lane), team.in(kBounds, lane)) % kWarpSize);
    return read;
  };
  emit_team(d, {result, in_range, d.source(), d.source(), d.source()}, run, lanes_read);
}

void shuffle(Decoder& d) {
  enum { kUp, kDown, kButterfly };
  const unsigned mode = d.require("up down bfly idx");
  d.require("b32");
  if (mode == kUp) return emit_shuffle(d, true, [](u64 own, u64 b, u64) { return own - b; });
  if (mode == kDown) return emit_shuffle(d, false, [](u64 own, u64 b, u64) { return own + b; });
  if (mode == kButterfly)
    return emit_shuffle(d, false, [](u64 own, u64 b, u64) { return own ^ b; });
  emit_shuffle(d, false,
               [](u64 own, u64 b, u64 segment) { return (own & segment) | (b & ~segment); });
}

void vote(Decoder& d) {
  const unsigned mode = d.require("ballot all any uni");
  d.require(mode == 0 ? "b32" : "pred");
  emit_team(d, {d.destination(), d.source(kPred)}, [mode](Warp&, const Team& team) {
    const Mask ayes = lanes_with(gather(team, 1, 1), 1, 1) & team.lanes;
    const bool all = ayes == team.lanes;
    broadcast(team, 0, std::array<u64, 4>{ayes, all, ayes != 0, all || ayes == 0}[mode]);
  });
}

void match(Decoder& d) {
  const bool all = d.require("any all");
  const Type type = d.type("b32 b64");
  const auto [result, agreed] = d.destination_pair();
  emit_team(d, {result, agreed, d.source(type)}, [=](Warp&, const Team& team) {
    const Lanes values = gather(team, 2, type.width);
    for (const unsigned lane : LanesOf{team.lanes}) {
      const Mask same = lanes_with(values, values[lane], type.width) & team.lanes;
      team.out(0, lane) = all && same != team.lanes ? 0 : same;
      team.out(1, lane) = same == team.lanes;
    }
  });
}

void reduce(Decoder& d) {
  enum { kMin, kMax, kAdd, kAnd };
  const unsigned operation = d.require("min max add and or xor");
  const Type type = d.type(operation >= kAnd   ? "b32"
                           : operation == kAdd ? "u32 s32"
                                               : "u32 s32 f32");
  const unsigned width = type.is_float() && d.take("abs") ? 31 : 32;
  const bool nan_wins = type.is_float() && d.take("NaN");
  const auto combine = [=](u64 a, u64 b) {
    if (type.is_float()) return extremum(a, b, kF32, operation == kMax, nan_wins);
    const bool less = type.number(a) < type.number(b);
    return std::array{less ? a : b, less ? b : a, a + b, a & b, a | b, a ^ b}[operation];
  };
  emit_team(d, {d.destination(), d.source(type)}, [=](Warp&, const Team& team) {
    const Lanes values = gather(team, 1, width);
    u64 total = values[first_lane(team.lanes)];
    for (const unsigned lane : LanesOf{team.lanes & (team.lanes - 1)})
      total = combine(total, values[lane]);
    broadcast(team, 0, type.is_float() && kF32.is_nan(total) ? kF32.nan() : total);
  });
}

void elect(Decoder& d) {
  d.check(d.peek().kind == Term::Kind::kPair, "its destination is d|p");
  const auto [leader, elected] = d.destination_pair();
  emit_team(d, {leader, elected}, [](Warp&, const Team& team) {
    broadcast(team, 0, first_lane(team.lanes));
    broadcast(team, 1, 0);
    team.out(1, first_lane(team.lanes)) = 1;
  });
}

void synchronise(Decoder& d) {
  d.require("warp");
  emit_team(d, {}, [](Warp&, const Team&) {});
}

void active_mask(Decoder& d) {
  d.require("b32");
  d.emit([result = d.destination()](Warp& warp) { warp.broadcast(result, warp.active()); });
}

constexpr Rule kWarpRules[] = {{"shfl", shuffle},          {"vote", vote},
                               {"match", match},           {"redux", reduce},
                               {"elect", elect},           {"bar", synchronise, "warp"},
                               {"activemask", active_mask}};

}  // namespace

Rules warp_rules() { return kWarpRules; }

}  // namespace simgpu::interp
