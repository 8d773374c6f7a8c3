// What only tunes caches or scheduling, and can go without changing a result.
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

void drop_cache_policy(const Instruction& in, Emitter& out) {
  Instruction plain = in.without("L2::cache_hint");
  if (!plain.operands.empty()) plain.operands.pop_back();
  out.emit(plain);
}

void drop_prefetch_size(const Instruction& in, Emitter& out) {
  out.emit(in.without("L2::64B|L2::128B|L2::256B"));
}

void drop_l1_priority(const Instruction& in, Emitter& out) { out.emit(in.without("L1::*")); }

void drop_l2_priority(const Instruction& in, Emitter& out) {
  out.emit(in.name() == "prefetch" ? in.with("L2::evict_*", "L2") : in.without("L2::evict_*"));
}

// Every use of the policy is dropped too.
void null_policy(const Instruction& /*in*/, Emitter& out) { out.emit("mov.b64 $0, 0;"); }

// Without the launch attribute a kernel starts after its predecessor ends, so the wait is met.
void drop_griddepcontrol(const Instruction& /*in*/, Emitter& out) {
  out.note_griddepcontrol_removed();
}

// The sleep may last anything from zero. What must stay is that a polling loop reads memory anew.
void sleep_for_no_time(const Instruction& /*in*/, Emitter& out) { out.emit("membar.cta;"); }

constexpr Rule kHintRules[] = {
    {"ld|st|atom|red|cp L2::cache_hint", {80, {7, 4}}, drop_cache_policy},
    {"ld|cp L2::256B", {80, {7, 4}}, drop_prefetch_size},
    {"ld|cp L2::64B|L2::128B", {75, {7, 4}}, drop_prefetch_size},
    {"ld|st L1::*", {70, {7, 4}}, drop_l1_priority},
    {"ld|st L2::evict_*", {100, {8, 8}}, drop_l2_priority},
    {"prefetch L2::evict_*", {80, {7, 4}}, drop_l2_priority},
    {"prefetch tensormap", {90, {8, 0}}, drop},
    // With the copies themselves refused, the groups are empty.
    {"cp bulk prefetch|commit_group|wait_group", {90, {8, 0}}, drop},
    {"createpolicy", {80, {7, 4}}, null_policy},
    {"applypriority|discard", {80, {7, 4}}, drop},
    {"setmaxnreg", {90, {8, 0}, true}, drop},
    {"griddepcontrol", {90, {7, 8}}, drop_griddepcontrol},
    {"nanosleep", {70, {6, 3}}, sleep_for_no_time},
};

}  // namespace

Rules hint_rules() { return kHintRules; }

}  // namespace gpushim::ptx
