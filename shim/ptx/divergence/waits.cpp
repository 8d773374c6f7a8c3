// While some lanes go round a loop, those that they have parted from stand still. That is harmless
// unless these are the ones to write what a loop waits for, before the warp would next have to
// meet.
#include <algorithm>

#include "ptx/divergence/hazards.hpp"

namespace gpushim::ptx::divergence {
namespace {

// A write by some lanes, set against a read by others.
struct Accesses {
  const Op& write;
  Mask writers;
  const Op& read;
  Mask readers;
  bool in_columns;  // a lane that waits for its own number in another warp is not held up by it
};

// For two addresses with the same base.
bool may_overlap(const Accesses& pair, const Value& to, const Value& from) {
  const std::int64_t written = pair.write.bits / 8;
  const std::int64_t read = pair.read.bits / 8;
  const int zeros = std::min(to.zeros, from.zeros);
  const auto collide = [&](int writer, int reader) {
    const auto ahead =
        static_cast<std::int64_t>(std::uint64_t{0} + to.known[writer] + pair.write.number -
                                  from.known[reader] - pair.read.number);
    if (from.zeros == Value::kExact && to.is_bounded() && ahead >= read) return false;
    if (to.zeros == Value::kExact && from.is_bounded() && ahead <= -written) return false;
    if (zeros == Value::kExact) return true;
    // The unknown parts move them by whole periods.
    const std::int64_t period = std::int64_t{1} << zeros;
    const std::int64_t phase = ahead & (period - 1);
    return phase < read || period - phase < written;
  };
  return 0 != (pair.writers & lanes_where([&](int writer) {
                 return 0 != (pair.readers & ~(Mask{pair.in_columns} << writer) &
                              lanes_where([&](int reader) { return collide(writer, reader); }));
               }));
}

bool has_constant_operands(const Program& program, const Op& atomic) {
  return std::all_of(atomic.inputs.begin() + 1, atomic.inputs.end(),
                     [&](Id input) { return program.ops[input].code == Code::kConstant; });
}

bool may_end_wait(const Analysis& analysis, const Poll& poll, const Accesses& pair) {
  const Op& write = pair.write;
  const Op& read = pair.read;
  if (write.space != read.space && write.space != Space::kGeneric && read.space != Space::kGeneric)
    return false;
  // A search through a table ends by itself, unless what it looks for is a slot that is given back.
  const bool gives_back =
      write.ordered && (write.code == Code::kStore || write.code == Code::kExchange);
  if (poll.moves && (!gives_back || analysis.kernel.graph.contains(poll.loop, write.block)))
    return false;
  // A lane cannot wait for others to repeat what it does itself, unless they put in other values.
  if (&write == &read &&
      (write.code == Code::kAtomic || has_constant_operands(analysis.kernel.program, write)))
    return false;
  const Value to = analysis.uniformity.value(write.inputs[0], write.block);
  const Value from = analysis.uniformity.value(read.inputs[0], read.block);
  if (to.base == from.base) return analysis.budget.spend(1024) && may_overlap(pair, to, from);
  if ((to.base & from.base & Value::kNamed) != 0) {
    // Two parameters may point into one array of flags. Two counters are taken to be two, or no
    // kernel could draw work from one and add up in another.
    const bool both_count = write.code == Code::kAtomic && read.code != Code::kLoad;
    return write.ordered && !both_count && read.space != Space::kShared;
  }
  return write.ordered || read.space == Space::kShared ||
         ((to.base | from.base) & Value::kNamed) == 0;
}

// Lanes that come to the same lock cannot get past it sooner than those that wait for it.
bool is_one_lock(const Analysis& analysis, const Op& poll) {
  const Program& program = analysis.kernel.program;
  const Value address = analysis.uniformity.value(poll.inputs[0], poll.block);
  const bool is_fixed = address.zeros == Value::kExact ||
                        analysis.kernel.graph.loop_of[program.ops[poll.inputs[0]].block] == kNone;
  return is_fixed && address.varies() == 0 && has_constant_operands(program, poll);
}

// The polls that these lanes can repeat for ever without the other side's.
std::vector<Poll> polls_apart(const Analysis& analysis, Side side, const std::vector<Poll>& polls) {
  const auto& [program, graph, reconvergence] = analysis.kernel;
  const Id point = reconvergence.drops_lanes(side.block) ? kNone : reconvergence.point[side.block];
  std::vector<Poll> found;
  follow(analysis, side, [&](Id id, bool apart) {
    if (!apart || !analysis.kernel.program.ops[id].reads()) return apart;
    std::ranges::copy_if(polls, std::back_inserter(found), [&](const Poll& poll) {
      return poll.op == id && (point == kNone || !analysis.kernel.graph.contains(poll.loop, point));
    });
    return analysis.budget.spend(polls.size());
  });
  return found;
}

std::optional<Hazard> find_held_write(const Analysis& analysis, Side waiting,
                                      const std::vector<Poll>& polls) {
  const std::vector<Poll> own = polls_apart(analysis, waiting, polls);
  if (own.empty()) return std::nullopt;
  const Program& program = analysis.kernel.program;
  const Id point = analysis.kernel.reconvergence.point[waiting.block];
  const Mask held = lanes_on(analysis, waiting.other());
  // As in CUB's radix sort, where each lane looks back at earlier blocks and then writes its own
  // entry.
  const bool parts_while_polling = std::ranges::any_of(own, [&](const Poll& poll) {
    return analysis.kernel.graph.contains(poll.loop, waiting.block);
  });
  std::optional<Hazard> hazard;
  follow(analysis, waiting.other(), [&](Id id, bool /*apart*/) {
    const Op& op = program.ops[id];
    if (op.meets()) {
      // Each lane is in its own mask, so one that all lanes share names them all.
      const bool for_all = op.block == point && op.code != Code::kUnknownCall &&
                           program.ops[op.inputs[0]].code != Code::kActiveMask &&
                           analysis.uniformity.value(op.inputs[0], op.block).varies() == 0;
      return !for_all && !awaits_whole_warp(analysis, op);
    }
    if (!op.writes() || !analysis.budget.spend(16 * polls.size())) return true;
    const auto is_this = [&](const Poll& poll) { return poll.op == id; };
    if (is_one_lock(analysis, op) && std::ranges::all_of(own, is_this)) return false;
    // The write may also end another warp's wait, and that warp then this one's.
    for (const Poll& poll : polls) {
      const bool is_own = std::ranges::count(own, poll.op, &Poll::op) > 0;
      const Accesses pair{op, held, program.ops[poll.op],
                          is_own ? lanes_on(analysis, waiting) : kAllLanes,
                          program.ops[poll.op].code == Code::kLoad && parts_while_polling};
      if (!hazard && may_end_wait(analysis, poll, pair))
        hazard = {is_own ? poll.op : own[0].op, id, waiting.block};
    }
    return !hazard;
  });
  return hazard;
}

}  // namespace

std::optional<Hazard> find_wait_within_warp(const Analysis& analysis, const std::vector<Id>& splits,
                                            const std::vector<Poll>& polls) {
  if (polls.empty()) return std::nullopt;
  for (const Id block : splits) {
    for (const std::size_t side : {0, 1}) {
      const auto hazard = find_held_write(analysis, {block, side}, polls);
      if (hazard && !has_one_lane(analysis, block)) return hazard;
    }
  }
  return std::nullopt;
}

}  // namespace gpushim::ptx::divergence
