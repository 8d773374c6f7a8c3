#include "interp/warp.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "interp/grid.hpp"

namespace simgpu::interp {
namespace {

using gpushim::cat;

constexpr int kSliceInstructions = 4096;
constexpr unsigned kPollsBeforeYield = 8;
// For waits that note_poll does not see, such as one on a plain load.
constexpr u64 kRepeatsBeforeYield = u64{1} << 20;
constexpr u64 kCyclesPerInstruction = 16;
constexpr int kFirstIndependentSm = 70;

std::string triple(const std::array<unsigned, 3>& index) {
  return cat('(', index[0], ',', index[1], ',', index[2], ')');
}

}  // namespace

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
  } else if (const u32 slot = common.site->operands[operand].slot; slot != 0) {
    map_lanes(lanes, common.frame->registers[slot], std::identity(), values);
  }
}

Warp::Warp(Block& owner, unsigned number, Mask threads)
    : block(owner), grid(owner.grid), index(number), threads_(threads), frames_(1) {
  const auto& size = grid.launch.block;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const unsigned thread = index * kWarpSize + lane;
    thread_indices_[lane] = {thread % size[0], thread / size[0] % size[1],
                             thread / size[0] / size[1]};
  }
}

void Warp::start(const Code& kernel) {
  alive_ = threads_;
  carry = static_cast<Mask>(kPoison);
  for (auto& stack : stacks) stack.clear();
  copies_.clear();
  frames_.resize(1);
  frames_.front().lanes = threads_;
  enter(frames_.front(), kernel);
}

AsyncCopies& Warp::copies(unsigned lane, bool bulk) {
  copies_.resize(2 * kWarpSize);
  return copies_[2 * lane + bulk];
}

// Any step may close a loop, even one to the next instruction in the text.
Warp::Group Warp::step(Frame* frame, u32 from, u32 to, Mask lanes) {
  const std::vector<Instruction>& code = frame->code->instructions;
  Group group{frame, to, lanes, code[to].rank};
  if (code[to].rank > code[from].rank) return group;
  group.rank = code[to].rank_on_repeat;
  fruitless_repeats_ += std::exchange(polled_in_vain_, false);
  if (fruitless_repeats_ >= kPollsBeforeYield || ++repeats_ >= kRepeatsBeforeYield) {
    group.yielded = any_yielded_ = true;
    repeats_ = fruitless_repeats_ = 0;
    budget_ = 0;
    ++grid.waits_since_progress;
  }
  return group;
}

void Warp::make_ready(const Group& group) {
  rank_limit_ = 0;
  for (Group& other : ready_) {
    if (other.frame == group.frame && other.rank == group.rank) {
      other.lanes |= group.lanes;
      other.yielded &= group.yielded;
      return;
    }
  }
  ready_.push_back(group);
}

bool Warp::pick() {
  if (ready_.empty()) return false;
  if (std::ranges::all_of(ready_, &Group::yielded)) wake_yielded();
  const auto best = std::ranges::min_element(ready_, {}, [](const Group& group) {
    return std::tuple(group.yielded, ~group.frame->depth, group.rank);
  });
  const Group group = *best;
  ready_.erase(best);
  frame_ = group.frame;
  pc_ = group.pc;
  running_ = group.lanes;
  rank_limit_ = ~u32{0};
  for (const Group& other : ready_) {
    if (other.frame == frame_ && !other.yielded) rank_limit_ = std::min(rank_limit_, other.rank);
  }
  return true;
}

void Warp::run_group() {
  const Instruction* code = frame_->code->instructions.data();
  const u32 first = pc_;
  const unsigned threads = std::popcount(running_);
  do {
    instruction_ = &code[pc_++];
    active_ = running_;
    if (instruction_->guard) active_ = holding(*instruction_->guard);
    grid.clock += kCyclesPerInstruction;
    if (active_ != 0) instruction_->run(*this);
  } while (running_ != 0 && code[pc_].rank < rank_limit_ && code[pc_].rank > code[pc_ - 1].rank);
  budget_ -= static_cast<int>(pc_ - first);
  grid.steps_since_progress += pc_ - first;
  grid.thread_instructions += u64{pc_ - first} * threads;
  if (running_ != 0) jump(running_, pc_);
}

bool Warp::run_slice() {
  if (blocked_ || ready_.empty()) return false;
  budget_ = kSliceInstructions;
  while (budget_ > 0 && !blocked_ && pick()) run_group();
  return true;
}

void Warp::jump(Mask lanes, u32 target) {
  running_ &= ~lanes;
  make_ready(step(frame_, pc_ - 1, target, lanes));
}

void Warp::exit(Mask lanes) {
  running_ &= ~lanes;
  alive_ &= ~lanes;
  for (const unsigned lane : LanesOf{copies_.empty() ? 0 : lanes})
    copies(lane, true).complete(copies(lane, true).started());
  grid.note_progress();
  for (std::size_t i = 0; i < waiters_.size();) i = try_meeting(waiters_[i]) ? 0 : i + 1;
  if (alive_ != 0) return;
  --block.live_warps;
  block.release_barriers();
}

void Warp::set_blocked(bool blocked) {
  blocked_ = blocked;
  rank_limit_ = 0;
}

void Warp::meet(const Collective& collective) {
  const Lanes& masks = in(collective.members);
  for (Mask rest = active_; rest != 0;) {
    const auto members = static_cast<Mask>(masks[first_lane(rest)]);
    const Mask arriving =
        collective.members.constant ? rest : lanes_with(masks, members, 32) & rest;
    if (const Mask outsiders = arriving & ~members) {
      fault(Fault::Kind::kIllegalInstruction, first_lane(outsiders),
            cat("the thread is not in its member mask ", gpushim::hex(members)));
    }
    rest &= ~arriving;
    if (arriving == (members & alive_)) {
      run_collective(collective, {arriving, {frame_, &collective}});
      continue;
    }
    running_ &= ~arriving;
    waiters_.push_back({step(frame_, pc_ - 1, pc_, arriving), &collective, members});
    try_meeting(waiters_.back());
  }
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
  if (!one_site && (site.whole_warp || grid.image.sm() < kFirstIndependentSm)) {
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
    fault(Fault::Kind::kIllegalInstruction, first_lane(team.lanes),
          cat("all 32 lanes must take part, but only ", gpushim::hex(team.lanes), " are left"));
  }
  site.run(*this, team);
}

void Warp::note_poll(const void* place, u64 value) {
  const auto where = reinterpret_cast<u64>(place);
  const u64 seen = where ^ std::rotl(value, 32);
  polled_in_vain_ |= std::exchange(polls_[where % polls_.size()], seen) == seen;
}

void Warp::note_change() {
  grid.note_progress();
  repeats_ = 0;
  if (any_yielded_) wake_yielded();
}

void Warp::wake_yielded() {
  for (Group& group : ready_) group.yielded = false;
  any_yielded_ = false;
  rank_limit_ = 0;
}

void Warp::fault(Fault::Kind kind, unsigned lane, std::string_view what) const {
  throw Fault{kind, cat("kernel ", grid.layout.function->name, ", line ", instruction_->line,
                        ", block ", triple(block.index), ", thread ", triple(thread_index(lane)),
                        ": ", what, ": ", gpushim::printable(instruction_->text))};
}

void Warp::hang(std::string_view why) {
  Mask lanes = active_ != 0 ? active_ : threads_;
  if (!waiters_.empty()) {
    const Group& group = waiters_.front().group;
    instruction_ = &group.frame->code->instructions[group.pc - 1];
    lanes = group.lanes;
  }
  fault(Fault::Kind::kHang, first_lane(lanes), why);
}

}  // namespace simgpu::interp
