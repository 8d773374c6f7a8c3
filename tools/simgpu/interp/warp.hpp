#pragma once

#include <array>
#include <deque>
#include <list>
#include <string>
#include <vector>

#include "interp/async_copies.hpp"
#include "interp/block.hpp"
#include "interp/code.hpp"
#include "interp/launch.hpp"
#include "interp/vectorize.hpp"

namespace simgpu::interp {

// Shared, local and parameter addresses start above zero, so that a null pointer faults.
constexpr u64 kSharedBase = 0x400;
constexpr u64 kLocalBase = 0x1000;
constexpr u64 kParamBase = 0x1000'0000;
// Generic addresses of those spaces lie where no host address can.
constexpr u64 window_of(Space space) {
  const bool windowed = space == Space::kShared || space == Space::kLocal || space == Space::kParam;
  return windowed ? static_cast<u64>(space) << 56 : 0;
}
constexpr Space space_of(u64 generic) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParam}) {
    if (generic >> 32 == window_of(space) >> 32) return space;
  }
  return Space::kGlobal;
}

enum class Access { kRead, kWrite };

// Bytes that a thread may touch, and the addresses by which it knows them.
struct Region {
  Range range;
  std::byte* bytes = nullptr;
  u64 address_bits = ~u64{0};  // the others are ignored
};

// The registers of a frame, by slot.
class Registers {
 public:
  void reset(const Code& code);
  Lanes& operator[](u32 slot) { return rows_[row_of_[slot]]; }
  const Lanes& operator[](u32 slot) const { return rows_[row_of_[slot]]; }

 private:
  std::vector<Lanes> rows_;
  const u32* row_of_ = nullptr;
};

// One activation of a function, shared by the lanes that called it together.
struct Frame {
  const Code* code = nullptr;
  Registers registers;
  u64 local_offset = 0;
  Mask lanes = 0;  // that have not returned
  unsigned depth = 0;
  Frame* caller = nullptr;
  u32 return_to = 0;
  const std::vector<Place>* results = nullptr;  // in the caller
  std::array<u64, kWarpSize> stack_before{};

  const Lanes& in(const Operand& operand) const {
    return operand.constant ? *operand.constant : registers[operand.slot];
  }
};

// The lanes that have met at a collective instruction, each with its own operands.
struct Team {
  struct Seat {
    Frame* frame;
    const Collective* site;
  };
  Mask lanes = 0;
  Seat common{};
  std::vector<Seat> seats;  // one for each lane, if they came from different places

  const Seat& seat(unsigned lane) const { return seats.empty() ? common : seats[lane]; }
  u64 in(unsigned operand, unsigned lane) const {
    const Operand& source = seat(lane).site->operands[operand];
    return seat(lane).frame->in(source)[lane] ^ source.negated;
  }
  u64& out(unsigned operand, unsigned lane) const {
    return seat(lane).frame->registers[seat(lane).site->operands[operand].slot][lane];
  }
  // An operand of every lane, with poison for those that are not in the team. It is the register
  // itself if that will do, and otherwise `spare`.
  const Lanes& gather(unsigned operand, Lanes& spare) const;
  void scatter(unsigned operand, const Lanes& values) const;
};

class Warp {
 public:
  Warp(Block& owner, unsigned number, Mask threads);
  void start(const Code& kernel);
  // Runs for a while. False if no lane could.
  bool run_slice();

  Mask alive() const { return alive_; }
  // The lanes that carry out the current instruction.
  Mask active() const { return active_; }
  LanesOf lanes() const { return {active_}; }
  Frame& frame() const { return *frame_; }
  const Lanes& in(const Operand& operand) const { return frame_->in(operand); }
  Lanes& out(const Operand& operand) const { return frame_->registers[operand.slot]; }
  bool holds(const Operand& predicate, unsigned lane) const {
    return (in(predicate)[lane] & 1) != predicate.negated;
  }
  // The active lanes in which it holds.
  Mask holding(const Operand& predicate) const {
    return lanes_with(in(predicate), !predicate.negated, 1) & active_;
  }
  // result = function(inputs...) in each active lane.
  template <typename Function, typename... Operands>
  void compute(const Operand& result, const Function& function, const Operands&... inputs) const {
    map_lanes(active_, out(result), function, in(inputs)...);
  }
  void broadcast(const Operand& result, u64 value) const {
    compute(result, [value] { return value; });
  }
  const std::array<unsigned, 3>& thread_index(unsigned lane) const { return thread_indices_[lane]; }
  // The lane's cp.async, or its cp.async.bulk.
  AsyncCopies& copies(unsigned lane, bool bulk);

  // Control flow (warp.cpp, meeting.cpp).
  void jump(Mask lanes, u32 target);
  void exit(Mask lanes);
  void meet(const Collective& collective);
  // Stops or restarts the whole warp, at a barrier.
  void set_blocked(bool blocked);

  // Calls (calls.cpp).
  void call(Mask lanes, const Code& callee, const std::vector<Place>& arguments,
            const std::vector<Place>& results);
  void return_from_call();
  void read(const Frame& frame, const Place& place, unsigned lane, void* bytes);
  void write(Frame& frame, const Place& place, unsigned lane, const void* bytes);
  void resize_stack(unsigned lane, u64 size);

  // Memory (addressing.cpp). An access must be aligned to `alignment`, or else to its size.
  u64 address(const Address& operand, unsigned lane) const {
    return operand.at(in(operand.base)[lane]);
  }
  Space space(const Address& operand, unsigned lane) const {
    return operand.space == Space::kGeneric ? space_of(address(operand, lane)) : operand.space;
  }
  std::byte* access(Space space, u64 address, u64 size, Access kind, unsigned lane,
                    u64 alignment = 0);
  std::byte* access(const Address& operand, u64 size, Access kind, unsigned lane) {
    return access(operand.space, address(operand, lane), size, kind, lane);
  }
  // The same for every active lane: `places` gets their host addresses. True if other threads can
  // reach any of them.
  bool access_all(const Address& operand, u64 size, Access kind, Lanes& places);
  // For instructions whose generic addresses must point into shared memory.
  std::byte* access_shared(Space space, u64 address, u64 size, unsigned lane);
  // Reading the same value from the same place again and again is how a waiting thread is known.
  void note_poll(const void* place, u64 value);
  void note_change();

  [[noreturn]] void fault(Fault::Kind kind, unsigned lane, std::string_view what) const;
  [[noreturn]] void hang(std::string why);

  Block& block;
  Grid& grid;
  const unsigned index;
  Mask carry = 0;
  std::array<std::vector<std::byte>, kWarpSize> stacks;

 private:
  // Lanes at the same place.
  struct Group {
    Frame* frame;
    u32 pc;
    Mask lanes;
    u32 rank = 0;
    bool yielded = false;
  };
  struct Waiter {
    Group group;  // as it will go on
    const Collective* site;
    Mask members;
  };
  // The last collective instruction that ran without some of its members.
  struct MissedMeeting {
    Mask present = 0;
    Mask absent = 0;
    Mask needed = 0;  // of those
    unsigned line = 0;
  };

  // Frames (frame.cpp).
  void enter(Frame& frame, const Code& code);
  Frame& push_frame(Mask lanes, const Code& callee, const std::vector<Place>& results);
  // Sends the active lanes back to their caller.
  void pop_frame();

  Group step(Frame* frame, u32 from, u32 to, Mask lanes);
  void make_ready(const Group& group);
  bool pick();
  void wake_yielded();
  void run_group();
  void check_missed_meeting(const Team& team, Mask members);
  bool try_meeting(Waiter waiter);
  void run_collective(const Collective& site, const Team& team);
  Region region_at(Space space, u64 address, Access kind, unsigned lane);

  Mask threads_;
  bool lockstep_;
  std::array<std::array<unsigned, 3>, kWarpSize> thread_indices_{};
  std::vector<AsyncCopies> copies_;  // empty until one is used
  Mask alive_ = 0;
  bool blocked_ = false;
  std::list<Frame> frames_;
  std::list<Frame> spare_frames_;
  std::vector<Group> ready_;
  std::vector<Waiter> waiters_;
  MissedMeeting missed_;

  // The running group. It stops at `rank_limit_`, where other lanes are.
  Frame* frame_ = nullptr;
  u32 pc_ = 0;
  Mask running_ = 0;
  Mask active_ = 0;
  u32 rank_limit_ = 0;
  const Instruction* instruction_ = nullptr;
  int budget_ = 0;

  std::array<u64, 61> polls_{};
  bool polled_in_vain_ = false;
  unsigned fruitless_repeats_ = 0;
  u64 repeats_ = 0;
  bool any_yielded_ = false;
};

}  // namespace simgpu::interp
