#pragma once

#include <array>
#include <map>
#include <unordered_set>

#include "interp/image.hpp"

// The state of one launch, above the level of a warp.
namespace simgpu::interp {

struct Grid {
  Image& image;
  const Layout& layout;
  const Launch& launch;
  u64 clock = 0;
  u64 thread_instructions = 0;
  // The last few that were read, and that were written.
  std::array<std::array<Range, 6>, 2> last_allocation{};
  // Warp instructions and fruitless waits since a thread last changed memory or ended.
  u64 steps_since_progress = 0;
  u64 waits_since_progress = 0;

  void note_progress() { steps_since_progress = waits_since_progress = 0; }
};

struct Barrier {
  unsigned arrived = 0;   // threads, counted in whole warps
  unsigned expected = 0;  // 0 stands for every warp that has not ended
  unsigned voters = 0;
  unsigned votes = 0;
  // For each warp that waits: gives it the result and lets it go on.
  std::vector<std::function<void(const Barrier&)>> waiters;
};

struct Mbarrier {
  i64 expected = 0;
  i64 pending = 0;
  i64 transactions = 0;
  u64 phase = 0;
  // Asynchronous work that signals this barrier. It is done when a thread tests the barrier.
  std::vector<std::function<void(Warp&, unsigned lane)>> deferred;
};

constexpr u64 kReservedSharedBase = 0x100;
constexpr u64 kReservedSharedBytes = 0x200;

// What the warps of one block share.
struct Block {
  // Makes this the launch's block number `number`, with nothing yet run.
  void reset(u64 number);
  void release_barriers();

  Grid& grid;
  std::array<unsigned, 3> index{};
  std::vector<std::byte> shared;
  // Where cooperative groups keep their barriers from sm_80. Empty until a thread asks where it is.
  std::vector<std::byte> reserved_shared;
  unsigned live_warps = 0;
  std::array<Barrier, 16> barriers;
  std::map<const std::byte*, Mbarrier> mbarriers;
};

void resize_with_poison(std::vector<std::byte>& bytes, std::size_t size);

}  // namespace simgpu::interp
