// Operations across a warp, built from shfl and vote.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

// #r_live: the members that have not exited. Before sm_70 a ballot also counts other groups that
// run the same instruction with a mask of their own.
void find_live_members(Emitter& out, std::string_view mask) {
  out.emit(R"(
    setp.eq.u32 #p_true, 0, 0;
    vote.sync.ballot.b32 #r_live, #p_true, $mask;
    and.b32 #r_live, #r_live, $mask;)",
           {{"mask", mask}});
}

// A whole warp takes five steps. Any other group visits its members one by one.
void reduce(const Instruction& in, Emitter& out) {
  const std::string combine = in.without("sync|abs").opcode.substr(in.name().size() + 1);
  find_live_members(out, out.operand(2));
  out.emit(R"(
    $take.$type #r_own, $1;
    mov.b32 #r_total, #r_own;
    setp.ne.b32 #p_partial, #r_live, 0xffffffff;
    @#p_partial bra #L_partial;)",
           {{"take", in.has("abs") ? "abs" : "mov"}, {"type", in.type()}});
  for (int distance = 16; distance > 0; distance /= 2) {
    out.emit(R"(
      shfl.sync.bfly.b32 #r_other, #r_total, $distance, 31, 0xffffffff;
      $combine #r_total, #r_total, #r_other;)",
             {{"distance", distance}, {"combine", combine}});
  }
  out.emit(R"(
    bra #L_done;
    #L_partial:
    mov.b32 #r_total, $start;
    mov.b32 #r_left, #r_live;
    #L_next:
    bfind.u32 #r_lane, #r_left;
    shfl.sync.idx.b32 #r_other, #r_own, #r_lane, 31, #r_live;
    $combine #r_total, #r_total, #r_other;
    bfe.u32 #r_left, #r_left, 0, #r_lane;
    setp.ne.b32 #p_more, #r_left, 0;
    @#p_more bra #L_next;
    #L_done:
    mov.b32 $0, #r_total;)",
           {{"start", in.has("add|xor") ? "0" : "#r_own"}, {"combine", combine}});
}

// #p_same: whether this thread has the value of the highest lane in `lanes`.
void compare_with_leader(const Instruction& in, Emitter& out, std::string_view lanes) {
  out.emit("bfind.u32 #r_leader, $lanes;", {{"lanes", lanes}});
  out.emit(in.has("b64") ? R"(
    mov.b64 #d_own, $1;
    mov.b64 {#r_low,#r_high}, #d_own;
    shfl.sync.idx.b32 #r_low, #r_low, #r_leader, 31, #r_live;
    shfl.sync.idx.b32 #r_high, #r_high, #r_leader, 31, #r_live;
    mov.b64 #d_other, {#r_low,#r_high};
    setp.eq.b64 #p_same, #d_other, #d_own;)"
                         : R"(
    mov.b32 #r_own, $1;
    shfl.sync.idx.b32 #r_other, #r_own, #r_leader, 31, #r_live;
    setp.eq.b32 #p_same, #r_other, #r_own;)");
  out.emit(R"(
    vote.sync.ballot.b32 #r_same, #p_same, #r_live;
    and.b32 #r_same, #r_same, #r_live;)");
}

// One round for each distinct value.
void match_any(const Instruction& in, Emitter& out) {
  out.note_slow("match.any");
  find_live_members(out, out.operand(2));
  out.emit("mov.b32 #r_left, #r_live; mov.b32 $0, 0;\n#L_next:");
  compare_with_leader(in, out, "#r_left");
  out.emit(R"(
    selp.b32 $0, #r_same, $0, #p_same;
    xor.b32 #r_left, #r_left, #r_same;
    setp.ne.b32 #p_more, #r_left, 0;
    @#p_more bra #L_next;)");
}

void match_all(const Instruction& in, Emitter& out) {
  const auto [lanes, agreed] = two_destinations(out, 'r');
  find_live_members(out, out.operand(2));
  compare_with_leader(in, out, "#r_live");
  out.emit("setp.eq.b32 $p, #r_same, #r_live; selp.b32 $d, #r_live, 0, $p;",
           {{"d", lanes}, {"p", agreed}});
}

void elect_lowest_lane(const Instruction& /*in*/, Emitter& out) {
  const auto [leader, is_leader] = two_destinations(out, 'r');
  find_live_members(out, out.operand(1));
  out.emit(R"(
    brev.b32 #r_live, #r_live;
    clz.b32 $d, #r_live;
    mov.u32 #r_lane, %laneid;
    setp.eq.u32 $p, #r_lane, $d;)",
           {{"d", leader}, {"p", is_leader}});
}

// The old forms worked among whichever threads arrived together.
void add_member_mask(const Instruction& in, Emitter& out) {
  Instruction synced{fmt::format("{}.sync{}", in.name(), in.opcode.substr(in.name().size())),
                     in.operands};
  synced.operands.emplace_back("#r_active");
  out.emit("activemask.b32 #r_active;");
  out.emit(synced);
}

void drop_cta(const Instruction& in, Emitter& out) { out.emit(in.without("cta")); }

constexpr Rule kWarpRules[] = {
    {"redux f32 min|max", {100, {8, 6}, true, 110}, reduce},
    {"redux add|min|max|and|or|xor", {80, {7, 0}}, reduce},
    {"match any", {70, {6, 0}}, match_any},
    {"match all", {70, {6, 0}}, match_all},
    {"elect", {90, {8, 0}}, elect_lowest_lane},
    {"shfl|vote !sync", {.removed_in = 70}, add_member_mask},
    {"bar|barrier cta", {0, {7, 8}}, drop_cta},
};

}  // namespace

Rules warp_rules() { return kWarpRules; }

}  // namespace gpushim::ptx
